import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URI;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * A small HTTP server on loopback that is its own client. It keeps to Java 8.
 *
 * <pre>java Server.java LIVE-MIB idle|busy [SECONDS]</pre>
 *
 * It fills a cache of LIVE-MIB, serves some requests, and prints "port N" and "ready". Then it
 * rests or goes on with the load, and exits after SECONDS. With -Dcollect=true it collects its
 * garbage before it is ready.
 */
public final class Server {
    private static final int ENTRY_BYTES = 16 * 1024;
    private static final int WARM_UP_REQUESTS = 30;

    private final byte[][] cache;
    private final AtomicInteger requests = new AtomicInteger();

    private Server(int liveMebibytes) {
        cache = new byte[liveMebibytes * (1024 * 1024 / ENTRY_BYTES)][ENTRY_BYTES];
    }

    /** Replaces one entry, so the live heap keeps its size while garbage builds up. */
    private void serve(HttpExchange exchange) throws IOException {
        int request = requests.getAndIncrement();
        cache[request % cache.length] = new byte[ENTRY_BYTES];
        byte[] body = String.format("request %d%n", request).getBytes(StandardCharsets.UTF_8);
        exchange.sendResponseHeaders(200, body.length);
        try (OutputStream out = exchange.getResponseBody()) {
            out.write(body);
        }
    }

    private static void fetch(URL url) throws IOException {
        byte[] buffer = new byte[256];
        try (InputStream in = url.openConnection(Proxy.NO_PROXY).getInputStream()) {
            while (in.read(buffer) >= 0) {
                continue;
            }
        }
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        Server server = new Server(Integer.parseInt(args[0]));
        boolean busy = args[1].equals("busy");
        long seconds = args.length > 2 ? Long.parseLong(args[2]) : 600;

        // With Nagle's algorithm every response waits 40 ms for a delayed acknowledgement.
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer http =
                HttpServer.create(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        http.createContext("/", server::serve);
        http.setExecutor(Executors.newFixedThreadPool(4));
        http.start();

        int port = http.getAddress().getPort();
        URL url = URI.create("http://127.0.0.1:" + port + "/").toURL();
        for (int i = 0; i < WARM_UP_REQUESTS; i++) {
            fetch(url);
        }
        if (Boolean.getBoolean("collect")) {
            System.gc();
        }
        System.out.println("port " + port);
        System.out.println("ready");

        long end = System.nanoTime() + seconds * 1_000_000_000L;
        if (!busy) {
            Thread.sleep(seconds * 1000);
        }
        while (System.nanoTime() - end < 0) {
            fetch(url);
            Thread.sleep(1);
        }
        System.exit(0);
    }
}
