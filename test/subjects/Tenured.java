import java.io.BufferedReader;
import java.io.FileReader;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.lang.reflect.Field;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;

/**
 * A heap with a known old generation. It keeps to Java 8, and must run without compressed
 * references, as it reads addresses from them.
 *
 * <pre>java Tenured MIB</pre>
 *
 * It loads some classes, allocates MIB, collects until that is old, and prints the figures of its
 * memory pools, the addresses of an old and of a young object, and "step N". Each line in the FIFO
 * "commands" makes it do so again: "grow" keeps the objects, and "drop" frees them first.
 */
public final class Tenured {
    private static final int ENTRY_BYTES = 8 * 1024;
    private static final int COLLECTIONS_TO_TENURE = 20;

    private static final List<byte[]> live = new ArrayList<>();
    private static final List<Object> proxies = new ArrayList<>();
    private static volatile byte[] garbage;

    private static long addressOf(Object object) throws ReflectiveOperationException {
        Class<?> type = Class.forName("sun.misc.Unsafe");
        Field field = type.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        long first = type.getField("ARRAY_OBJECT_BASE_OFFSET").getInt(null);
        return (Long) type.getMethod("getLong", Object.class, long.class)
                .invoke(field.get(null), new Object[] {object}, first);
    }

    private static long collections() {
        long count = 0;
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            count += collector.getCollectionCount();
        }
        return count;
    }

    private static void collectYoung(int times) {
        for (long end = collections() + times; collections() < end; ) {
            for (int i = 0; i < 64; i++) {
                garbage = new byte[ENTRY_BYTES];
            }
        }
    }

    private static void loadClasses() {
        for (int i = 0; i < 30; i++) {
            proxies.add(Proxy.newProxyInstance(
                    new ClassLoader() {}, new Class<?>[] {List.class}, (self, method, args) -> null));
        }
    }

    private static void report(int step) throws ReflectiveOperationException {
        long oldUsed = 0;
        long oldCommitted = 0;
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getType() == MemoryType.HEAP
                    && pool.getName().matches("(?i).*(old|tenured).*")) {
                oldUsed += pool.getUsage().getUsed();
                oldCommitted += pool.getUsage().getCommitted();
            }
        }
        System.out.println("old_used " + oldUsed);
        System.out.println("old_committed " + oldCommitted);
        System.out.println("old_object " + Long.toHexString(addressOf(live.get(live.size() - 1))));
        System.out.println("young_object " + Long.toHexString(addressOf(new byte[8])));
        System.out.println("step " + step);
    }

    public static void main(String[] args) throws Exception {
        int entries = Integer.parseInt(args[0]) * (1024 * 1024 / ENTRY_BYTES);
        for (int step = 1; ; step++) {
            loadClasses();
            for (int i = 0; i < entries; i++) {
                byte[] entry = new byte[ENTRY_BYTES];
                java.util.Arrays.fill(entry, (byte) 1);
                live.add(entry);
            }
            collectYoung(COLLECTIONS_TO_TENURE);
            report(step);
            System.out.println("ready");
            try (BufferedReader commands = new BufferedReader(new FileReader("commands"))) {
                if ("drop".equals(commands.readLine())) {
                    live.clear();
                    System.gc();
                }
            }
        }
    }
}
