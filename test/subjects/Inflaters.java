import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/**
 * java Inflaters.java LIBKEEPER ROUNDS
 *
 * Each round leaks an Inflater that has its window and 10,000 bytes of a JNI library's, and every
 * tenth an open folder. None of it shows in the Java heap.
 */
public class Inflaters {
    private static final List<Object> leaked = new ArrayList<>();

    private static native long keep(int bytes);

    private static byte[] compressed() {
        Deflater deflater = new Deflater();
        byte[] bytes = new byte[4096];

        deflater.setInput(new byte[1 << 16]);
        deflater.finish();
        int length = deflater.deflate(bytes);
        deflater.end();
        return Arrays.copyOf(bytes, length);
    }

    public static void main(String[] args) throws Exception {
        byte[] input = compressed();
        long inflated = 0;

        System.load(args[0]);
        for (int round = 0; round < Integer.parseInt(args[1]); round++) {
            Inflater inflater = new Inflater();

            inflater.setInput(input);
            inflated += inflater.inflate(new byte[100]);
            leaked.add(inflater);
            keep(10_000);
            if (round % 10 == 0) {
                leaked.add(Files.newDirectoryStream(Path.of(".")));
                Thread.sleep(2);
            }
        }
        System.out.println("inflated " + inflated);
        // An orderly exit would have the VM free its own memory before the last look.
        Runtime.getRuntime().halt(0);
    }
}
