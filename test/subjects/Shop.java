import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;

/**
 * An HTTP server on loopback for a load generator. It keeps to Java 8.
 *
 * <pre>java Shop PORT-FILE HEAP-KIB NATIVE-KIB</pre>
 *
 * It holds a catalogue of HEAP-KIB, and NATIVE-KIB in small blocks from malloc. Once it listens it
 * writes its port to the file. Each response lists some of the catalogue.
 */
public final class Shop {
    private static final int BLOCK_KIB = 16;
    private static final int ITEMS_A_PAGE = 20;
    private static final List<byte[]> CATALOGUE = new ArrayList<>();
    private static final List<ByteBuffer> BLOCKS = new ArrayList<>();

    private static void serve(HttpExchange exchange) throws IOException {
        StringBuilder page = new StringBuilder();
        for (int i = 0; i < ITEMS_A_PAGE; i++) {
            int item = ThreadLocalRandom.current().nextInt(CATALOGUE.size());
            page.append(String.format("item %d: %d left%n", item, CATALOGUE.get(item)[0]++));
        }
        byte[] body = page.toString().getBytes(StandardCharsets.UTF_8);
        exchange.sendResponseHeaders(200, body.length);
        try (OutputStream out = exchange.getResponseBody()) {
            out.write(body);
        }
    }

    public static void main(String[] args) throws IOException {
        for (int kib = 0; kib < Integer.parseInt(args[2]); kib += BLOCK_KIB) {
            BLOCKS.add(ByteBuffer.allocateDirect(BLOCK_KIB * 1024));
        }
        for (int kib = 0; kib < Integer.parseInt(args[1]); kib++) {
            CATALOGUE.add(new byte[1024]);
        }

        // With Nagle's algorithm every response waits 40 ms for a delayed acknowledgement.
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer http =
                HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        http.createContext("/", Shop::serve);
        http.setExecutor(Executors.newFixedThreadPool(4));
        http.start();
        String port = Integer.toString(http.getAddress().getPort());
        Files.write(Paths.get(args[0]), port.getBytes(StandardCharsets.UTF_8));
    }
}
