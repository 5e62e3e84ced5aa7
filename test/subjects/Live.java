import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;

/**
 * A heap of a known history. It keeps to Java 8.
 *
 * <pre>java Live STEP...</pre>
 *
 * A number keeps that many KiB more. `garbage` leaves 32 MiB dead in the old generation, `churn`
 * causes young collections, and `gc` a full one. `thin` drops every second block, and waits for G1's
 * mixed collections. Then it makes the file `ready`, prints that word, and waits. After `gc`, and
 * after another at its exit, the file `own` has the bytes in use.
 */
public final class Live {
    private static final List<byte[]> KEPT = new ArrayList<>();
    private static final int TENURING_COLLECTIONS = 18;
    private static final int COMPACTING_COLLECTIONS = 4; // The serial collector needs that many.
    private static volatile Object sink;

    private static List<byte[]> allocate(int kib) {
        List<byte[]> blocks = new ArrayList<>();
        for (int i = 0; i < kib; i++) {
            blocks.add(new byte[1000]);
        }
        return blocks;
    }

    private static long collections() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream()
            .mapToLong(GarbageCollectorMXBean::getCollectionCount)
            .sum();
    }

    private static void churn(int count) {
        for (long end = collections() + count; collections() < end;) {
            for (int i = 0; i < 1000; i++) {
                sink = new byte[1000];
            }
        }
    }

    private static void write(String name, long number) {
        try {
            Files.write(Paths.get(name), Long.toString(number).getBytes(StandardCharsets.UTF_8));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static void collect() {
        Runtime runtime = Runtime.getRuntime();
        for (int i = 0; i < COMPACTING_COLLECTIONS; i++) {
            System.gc();
        }
        long used = runtime.totalMemory() - runtime.freeMemory();
        // OpenJ9 counts its empty survivor space as used.
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getName().equals("nursery-survivor")) {
                used -= pool.getUsage().getCommitted();
            }
        }
        write("own", used);
    }

    private static void leaveGarbage() {
        List<byte[]> doomed = allocate(32 * 1024);
        churn(TENURING_COLLECTIONS);
        doomed.clear();
    }

    private static void thin() {
        MemoryPoolMXBean old = ManagementFactory.getMemoryPoolMXBeans().stream()
            .filter(pool -> pool.getName().equals("G1 Old Gen"))
            .findFirst()
            .get();
        long before = old.getUsage().getUsed();
        for (int i = 0; i < KEPT.size(); i += 2) {
            KEPT.set(i, null);
        }
        while (old.getUsage().getUsed() > before * 3 / 4) {
            churn(1);
        }
    }

    public static void main(String[] steps) throws InterruptedException {
        Runtime.getRuntime().addShutdownHook(new Thread(Live::collect));
        for (String step : steps) {
            if (step.equals("garbage")) {
                leaveGarbage();
            } else if (step.equals("churn")) {
                churn(2);
            } else if (step.equals("thin")) {
                thin();
            } else if (step.equals("gc")) {
                collect();
            } else {
                KEPT.addAll(allocate(Integer.parseInt(step)));
            }
        }
        write("ready", 0);
        System.out.println("ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
