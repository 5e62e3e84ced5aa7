import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;
import java.util.zip.Inflater;

/**
 * java Service LIBRARY LEAKED-MIB-A-SECOND [inflaters]
 *
 * Requests allocate 100 MiB a second through JNI, a tenth of it in blocks of the leak's size and
 * from the same native line. So only the Java frames tell the leak from the rest. The library is
 * deleted once it is loaded if its name has "deleted" in it, as a JAR's unpacked library is.
 */
public class Service {
    private static final int SESSION_BYTES = 4000;
    private static final long[] replies = new long[500];
    private static final List<Inflater> inflaters = new ArrayList<>();
    private static final Random random = new Random(1);
    private static int nextReply;

    private static native long open(int bytes);

    private static native void close(long handle);

    private static void openSession() {
        open(SESSION_BYTES); // line: leak
    }

    private static void openStream() {
        inflaters.add(new Inflater()); // line: inflater
    }

    private static void sendReply() {
        long reply = open(SESSION_BYTES);

        close(replies[nextReply]);
        replies[nextReply] = reply;
        nextReply = (nextReply + 1) % replies.length;
    }

    private static void handle(boolean leaks, boolean leaksInflaters) {
        for (int i = 0; i < 8; i++) {
            close(open(32 + random.nextInt(2000)));
        }
        close(open(16000 + random.nextInt(10000)));
        new Inflater().end();
        sendReply();
        if (leaks && leaksInflaters) {
            openStream(); // line: stream
        } else if (leaks) {
            openSession(); // line: session
        }
    }

    public static void main(String[] args) {
        double share = Double.parseDouble(args[1]) / 10;
        double owed = 0;
        long due = System.nanoTime();

        System.load(args[0]);
        if (args[0].contains("deleted")) {
            new File(args[0]).delete();
        }
        System.out.println("ready");
        for (long request = 0; request < 600 * 2621; request++) {
            owed += share;
            handle(owed >= 1, args.length > 2);
            owed %= 1;
            due += 381_500;
            LockSupport.parkNanos(due - System.nanoTime());
        }
    }
}
