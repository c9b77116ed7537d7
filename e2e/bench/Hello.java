import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;

/** The benchmark's Java app. Its argument is the megabytes of small records to hold. */
public class Hello {
  record User(int id, String name, double score) {}

  static final int RECORDS_IN_A_MEGABYTE = 10_000;
  static final List<User> held = new ArrayList<>();

  public static void main(String[] args) throws Exception {
    for (int i = 0; i < Integer.parseInt(args[0]) * RECORDS_IN_A_MEGABYTE; i++) {
      held.add(new User(i, "user-" + i, Math.random()));
    }
    HttpServer server = HttpServer.create(new InetSocketAddress(3000), 0);
    server.createContext("/", exchange -> {
      exchange.sendResponseHeaders(200, 5);
      exchange.getResponseBody().write("hello".getBytes());
      exchange.close();
    });
    server.start();
  }
}
