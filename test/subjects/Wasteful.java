import java.lang.management.BufferPoolMXBean;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * <pre>java Wasteful KEPT-MIB GARBAGE-MIB DIRECT-MIB</pre>
 *
 * Keeps that much in the heap, makes that much garbage, and keeps that much in direct buffers. Then it
 * prints the VM's own count of those, and "ready".
 */
public final class Wasteful {
    private static final int BLOCKS_A_MIB = 64;
    private static final int BLOCK_BYTES = 16 * 1024;
    private static final List<Object> KEPT = new ArrayList<>();
    static volatile byte[] garbage;

    private Wasteful() {}

    public static void main(String[] args) throws InterruptedException {
        for (int i = 0; i < Integer.parseInt(args[0]) * BLOCKS_A_MIB; i++) {
            KEPT.add(new byte[BLOCK_BYTES]);
        }
        for (int i = 0; i < Integer.parseInt(args[1]) * BLOCKS_A_MIB; i++) {
            garbage = new byte[BLOCK_BYTES];
        }
        for (int i = 0; i < Integer.parseInt(args[2]); i++) {
            KEPT.add(ByteBuffer.allocateDirect(BLOCKS_A_MIB * BLOCK_BYTES));
        }
        for (BufferPoolMXBean pool : ManagementFactory.getPlatformMXBeans(BufferPoolMXBean.class)) {
            System.out.println(pool.getName() + " " + pool.getMemoryUsed());
        }
        System.out.println("ready");
        Thread.sleep(600000);
    }
}
