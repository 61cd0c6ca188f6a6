import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.lang.reflect.Method;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.concurrent.Executors;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.AlreadyExistsException;
import org.apache.iceberg.exceptions.BadRequestException;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.exceptions.NoSuchNamespaceException;
import org.apache.iceberg.exceptions.NoSuchTableException;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.CatalogHandlers;
import org.apache.iceberg.rest.RESTRequest;
import org.apache.iceberg.rest.RESTResponse;
import org.apache.iceberg.rest.RESTUtil;
import org.apache.iceberg.rest.requests.CreateNamespaceRequest;
import org.apache.iceberg.rest.requests.CreateTableRequest;
import org.apache.iceberg.rest.requests.UpdateTableRequest;
import org.apache.iceberg.rest.responses.ConfigResponse;
import org.apache.iceberg.rest.responses.ErrorResponse;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.ObjectMapper;

/**
 * An Iceberg REST catalog for tests: HTTP on loopback over Java Iceberg's own request handlers and
 * a JdbcCatalog in memory. It has no authentication, and its warehouse is a local folder.
 *
 * <p>Arguments: PORT WAREHOUSE_DIR. See servers.py for the class path.
 */
public class RestCatalog {
  private final JdbcCatalog catalog = new JdbcCatalog();
  private final ObjectMapper json;

  public static void main(String[] args) throws Exception {
    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0]));
    var rest = new RestCatalog(args[1]);
    HttpServer server = HttpServer.create(address, 0);
    server.setExecutor(Executors.newFixedThreadPool(16));
    server.createContext("/", rest::handle);
    server.start();
  }

  private RestCatalog(String warehouse) throws ReflectiveOperationException {
    // The mapper that knows the wire format is private to its package.
    Method mapper =
        Class.forName("org.apache.iceberg.rest.RESTObjectMapper").getDeclaredMethod("mapper");
    mapper.setAccessible(true);
    json = (ObjectMapper) mapper.invoke(null);

    catalog.setConf(new Configuration());
    catalog.initialize(
        "rest",
        Map.of(
            "uri", "jdbc:h2:mem:catalog;DB_CLOSE_DELAY=-1",
            "warehouse", "file://" + warehouse,
            "jdbc.strict-mode", "true"));
  }

  private void handle(HttpExchange exchange) throws IOException {
    int status = 200;
    RESTResponse response;
    try {
      response = route(exchange);
    } catch (Exception error) {
      status = statusOf(error);
      response =
          ErrorResponse.builder()
              .responseCode(status)
              .withType(error.getClass().getSimpleName())
              .withMessage(String.valueOf(error.getMessage()))
              .build();
    }
    try (exchange) {
      if (response == null || exchange.getRequestMethod().equals("HEAD")) {
        exchange.sendResponseHeaders(status == 200 ? 204 : status, -1);
        return;
      }
      byte[] body = json.writeValueAsBytes(response);
      exchange.getResponseHeaders().set("Content-Type", "application/json");
      exchange.sendResponseHeaders(status, body.length);
      exchange.getResponseBody().write(body);
    }
  }

  /** Returns null for a reply with no content. */
  private RESTResponse route(HttpExchange exchange) throws IOException {
    String path = exchange.getRequestURI().getRawPath();
    String[] segments = path.split("/");
    Namespace namespace = segments.length > 3 ? RESTUtil.decodeNamespace(segments[3]) : null;
    TableIdentifier table =
        segments.length > 5
            ? TableIdentifier.of(namespace, RESTUtil.decodeString(segments[5]))
            : null;
    String route =
        path.replaceFirst("^/v1/namespaces/[^/]+", "/v1/namespaces/*")
            .replaceFirst("/\\*/tables/[^/]+", "/*/tables/*");

    return switch (exchange.getRequestMethod() + " " + route) {
      case "GET /v1/config" -> ConfigResponse.builder().build();
      case "GET /v1/namespaces" -> CatalogHandlers.listNamespaces(catalog, Namespace.empty());
      case "POST /v1/namespaces" ->
          CatalogHandlers.createNamespace(catalog, read(exchange, CreateNamespaceRequest.class));
      case "GET /v1/namespaces/*", "HEAD /v1/namespaces/*" ->
          CatalogHandlers.loadNamespace(catalog, namespace);
      case "GET /v1/namespaces/*/tables" -> CatalogHandlers.listTables(catalog, namespace);
      case "POST /v1/namespaces/*/tables" -> {
        CreateTableRequest request = read(exchange, CreateTableRequest.class);
        yield request.stageCreate()
            ? CatalogHandlers.stageTableCreate(catalog, namespace, request)
            : CatalogHandlers.createTable(catalog, namespace, request);
      }
      case "GET /v1/namespaces/*/tables/*", "HEAD /v1/namespaces/*/tables/*" ->
          CatalogHandlers.loadTable(catalog, table);
      case "POST /v1/namespaces/*/tables/*" ->
          CatalogHandlers.updateTable(catalog, table, read(exchange, UpdateTableRequest.class));
      case "DELETE /v1/namespaces/*/tables/*" -> {
        CatalogHandlers.dropTable(catalog, table);
        yield null;
      }
      default -> throw new BadRequestException("No such route: %s", path);
    };
  }

  private <T extends RESTRequest> T read(HttpExchange exchange, Class<T> type) throws IOException {
    T request = json.readValue(exchange.getRequestBody(), type);
    request.validate();
    return request;
  }

  private static int statusOf(Exception error) {
    if (error instanceof NoSuchTableException || error instanceof NoSuchNamespaceException) {
      return 404;
    }
    if (error instanceof CommitFailedException || error instanceof AlreadyExistsException) {
      return 409;
    }
    if (error instanceof IllegalArgumentException
        || error instanceof ValidationException
        || error instanceof BadRequestException
        || error instanceof IOException) {
      return 400;
    }
    return 500;
  }
}
