import java.io.IOException;
import java.lang.reflect.Field;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Leaves 64 MiB free but resident in malloc, between blocks that stay in use.
 *
 * <pre>java Fragments [SOCKET ANSWER]</pre>
 *
 * With a socket, it listens there and plays an attach listener: it prints "asked" for a request, and
 * sends the file ANSWER, or nothing if there is no such file. It exits once there is a file "stop".
 */
public final class Fragments {
    private static final int BLOCKS = 1024;
    private static final long BLOCK_BYTES = 64 * 1024;

    private static void fragment() throws ReflectiveOperationException {
        Class<?> type = Class.forName("sun.misc.Unsafe");
        Field field = type.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Object unsafe = field.get(null);
        var allocate = type.getMethod("allocateMemory", long.class);
        var fill = type.getMethod("setMemory", long.class, long.class, byte.class);
        var free = type.getMethod("freeMemory", long.class);

        long[] blocks = new long[BLOCKS * 9 / 8];
        for (int i = 0; i < blocks.length; i++) {
            blocks[i] = (long) allocate.invoke(unsafe, BLOCK_BYTES);
            fill.invoke(unsafe, blocks[i], BLOCK_BYTES, (byte) 1);
        }
        for (int i = 0; i < blocks.length; i++) {
            if (i % 9 != 8) {
                free.invoke(unsafe, blocks[i]);
            }
        }
    }

    private static void serve(ServerSocketChannel server, Path answer) {
        while (true) {
            try (SocketChannel client = server.accept()) {
                if (client.read(ByteBuffer.allocate(256)) > 0) {
                    System.out.println("asked");
                }
                if (Files.exists(answer)) {
                    client.write(ByteBuffer.wrap(Files.readAllBytes(answer)));
                } else {
                    client.read(ByteBuffer.allocate(1));
                }
            } catch (IOException e) {
                System.out.println("left " + e.getMessage());
            }
        }
    }

    public static void main(String[] args) throws Exception {
        long pid = ProcessHandle.current().pid();
        fragment();
        if (args.length == 2) {
            ServerSocketChannel server = ServerSocketChannel.open(StandardProtocolFamily.UNIX);
            server.bind(UnixDomainSocketAddress.of(args[0].replace("PID", "" + pid)));
            new Thread(() -> serve(server, Path.of(args[1]))).start();
        }
        System.out.println("pid " + pid);
        System.out.println("ready");
        while (!Files.exists(Path.of("stop"))) {
            Thread.sleep(20);
        }
        System.exit(0);
    }
}
