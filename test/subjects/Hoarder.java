import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * <pre>java Hoarder heap|direct RATE-MIB PAUSE-MIB</pre>
 *
 * Once there is a file "grow", it keeps RATE more each second, in arrays or in direct buffers. When
 * it has PAUSE, it prints "paused" and waits for a file "resume". Then it grows until it is killed.
 */
public final class Hoarder {
    private static final int BLOCK_BYTES = 256 * 1024;
    private static final int PAGE_BYTES = 4096;
    private static final int BLOCKS_PER_MIB = 4;
    private static final int MOST_MIB = 1024;
    private static final List<ByteBuffer> KEPT = new ArrayList<>();

    private static void awaitFile(String name) throws InterruptedException {
        for (File file = new File(name); !file.exists();) {
            Thread.sleep(100);
        }
    }

    private static void growTo(int mib, int rate, boolean direct) throws InterruptedException {
        while (KEPT.size() < mib * BLOCKS_PER_MIB) {
            ByteBuffer block = direct ? ByteBuffer.allocateDirect(BLOCK_BYTES)
                                      : ByteBuffer.allocate(BLOCK_BYTES);

            for (int offset = 0; offset < BLOCK_BYTES; offset += PAGE_BYTES) {
                block.put(offset, (byte) 1);
            }
            KEPT.add(block);
            Thread.sleep(1000 / (rate * BLOCKS_PER_MIB));
        }
    }

    public static void main(String[] args) throws InterruptedException {
        boolean direct = args[0].equals("direct");
        int rate = Integer.parseInt(args[1]);

        System.out.println("ready");
        awaitFile("grow");
        growTo(Integer.parseInt(args[2]), rate, direct);
        System.out.println("paused");
        awaitFile("resume");
        growTo(MOST_MIB, rate, direct);
    }
}
