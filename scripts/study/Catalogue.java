import jakarta.servlet.annotation.WebServlet;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.PrintWriter;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * A page of a shop: some of its items, sorted by price. It opens no session, so it stays level.
 * With -Dcache=MIB it holds a cache of that size, of which one request in 1,000 reads an entry.
 * With -Dkeep=KIB it holds that much more, and never reads it.
 * The request /?N first spins for N nanoseconds, and /?gc makes a full collection.
 */
@WebServlet(urlPatterns = "/", loadOnStartup = 1)
public final class Catalogue extends HttpServlet {
    private static final long serialVersionUID = 1;
    private static final int ITEMS_A_PAGE = 20;
    private static final List<Item> ITEMS =
        IntStream.range(0, 20_000).mapToObj(Item::new).collect(Collectors.toList());

    private static final int ENTRY_BYTES = 16 * 1024;
    private static final int REQUESTS_A_READ = 1000;
    private static final Map<Integer, byte[]> CACHE = new ConcurrentHashMap<>();

    private static final byte[][] KEPT = new byte[Integer.getInteger("keep", 0)][1000];

    static {
        for (int key = 0; key < Integer.getInteger("cache", 0) * (1024 * 1024 / ENTRY_BYTES); key++) {
            byte[] entry = new byte[ENTRY_BYTES];
            ThreadLocalRandom.current().nextBytes(entry);
            CACHE.put(key, entry);
        }
    }

    private static final class Item {
        final String name;
        final BigDecimal price;
        final LocalDate added;

        Item(int number) {
            name = "Item " + Integer.toString(number, Character.MAX_RADIX);
            price = BigDecimal.valueOf(number * 7919L % 100_000, 2);
            added = LocalDate.of(2020, 1, 1).plusDays(number % 2000);
        }
    }

    private static void obey(String query) {
        if (query.equals("gc")) {
            System.gc();
            return;
        }
        long end = System.nanoTime() + Long.parseLong(query);
        while (System.nanoTime() < end) {
            continue;
        }
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response)
        throws IOException {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        if (request.getQueryString() != null) {
            obey(request.getQueryString());
        }
        response.setContentType("text/html;charset=UTF-8");
        PrintWriter page = response.getWriter();
        page.println("<!doctype html><title>Catalogue</title><table>");
        if (!CACHE.isEmpty() && random.nextInt(REQUESTS_A_READ) == 0) {
            page.println(Arrays.hashCode(CACHE.get(random.nextInt(CACHE.size()))));
        }
        random.ints(ITEMS_A_PAGE, 0, ITEMS.size())
            .mapToObj(ITEMS::get)
            .sorted(Comparator.comparing(item -> item.price))
            .forEach(item -> page.println(
                "<tr><td>" + item.name + "<td>" + item.price + "<td>" + item.added));
        page.println("</table>");
    }
}
