import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;

/**
 * Fills metaspace with copies of one class, each in a loader of its own. It keeps to Java 8.
 *
 * <pre>java Loaders CLASS-FILE COUNT idle|churn</pre>
 *
 * It loads COUNT copies, unloads two in five, and prints "ready". Then it rests, or goes on
 * loading and unloading.
 */
public final class Loaders extends ClassLoader {
    private static final List<Class<?>> LOADED = new ArrayList<>();
    static final byte[][] HEAP = new byte[4096][16 * 1024];

    private static void load(byte[] code, int count) {
        while (LOADED.size() < count) {
            LOADED.add(new Loaders().defineClass(null, code, 0, code.length));
        }
    }

    private static void unload() {
        LOADED.subList(0, LOADED.size() * 2 / 5).clear();
        System.gc();
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        byte[] code = Files.readAllBytes(Paths.get(args[0]));
        int count = Integer.parseInt(args[1]);

        load(code, count);
        unload();
        System.out.println("ready");
        for (int round = 0; args[2].equals("churn") && round < 10_000; round++) {
            load(code, count);
            unload();
        }
        Thread.sleep(600_000);
    }
}
