import java.util.ArrayList;
import java.util.List;

/**
 * <pre>java Leaker.java KEPT-MIB GARBAGE-MIB</pre>
 *
 * Each second it keeps and throws away that much, in small arrays.
 */
public final class Leaker {
    private static final int BLOCK_BYTES = 16 * 1024;
    private static final List<byte[]> KEPT = new ArrayList<>();
    static volatile byte[] garbage;

    public static void main(String[] args) throws InterruptedException {
        double keptRate = Double.parseDouble(args[0]) * 1024 * 1024 / BLOCK_BYTES;
        double garbageRate = Double.parseDouble(args[1]) * 1024 * 1024 / BLOCK_BYTES;
        long start = System.nanoTime();
        long thrown = 0;

        System.out.println("ready");
        for (double seconds = 0; seconds < 600; seconds = (System.nanoTime() - start) / 1e9) {
            while (KEPT.size() < keptRate * seconds) {
                KEPT.add(new byte[BLOCK_BYTES]);
            }
            for (; thrown < garbageRate * seconds; thrown++) {
                garbage = new byte[BLOCK_BYTES];
            }
            Thread.sleep(5);
        }
    }
}
