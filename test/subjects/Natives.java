import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.Deflater;

/**
 * Keeps native memory of a known size, while a Server runs in the same VM.
 *
 * <pre>java Natives unsafe|direct|deflater|jni BLOCKS idle|busy</pre>
 *
 * Once there is a file "go", it takes BLOCKS of 64 KiB (a Deflater has 262 KiB) and prints "done".
 */
public final class Natives {
    private static final int BLOCK_BYTES = 64 * 1024;
    private static final List<Object> KEPT = new ArrayList<>();

    private static native long malloc(long bytes);

    private static Object take(String kind) throws ReflectiveOperationException {
        switch (kind) {
            case "unsafe":
                Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
                field.setAccessible(true);
                return field.getType()
                        .getMethod("allocateMemory", long.class)
                        .invoke(field.get(null), BLOCK_BYTES);
            case "direct":
                return ByteBuffer.allocateDirect(BLOCK_BYTES);
            case "deflater":
                return new Deflater();
            default:
                System.load(Paths.get("libnatives.so").toAbsolutePath().toString());
                return malloc(BLOCK_BYTES);
        }
    }

    private static void leak(String kind, int blocks) {
        try {
            while (!Files.exists(Paths.get("go"))) {
                Thread.sleep(20);
            }
            while (KEPT.size() < blocks) {
                KEPT.add(take(kind));
            }
        } catch (InterruptedException | ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
        System.out.println("done");
    }

    public static void main(String[] args) throws Exception {
        new Thread(() -> leak(args[0], Integer.parseInt(args[1]))).start();
        Server.main(new String[] {"16", args[2]});
    }
}
