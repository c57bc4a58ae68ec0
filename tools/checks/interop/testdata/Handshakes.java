import java.io.*;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.*;
import javax.net.ssl.*;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.security.ssl.DefaultSslEngineFactory;

/**
 * Reads lines of HOST, the server's settings and the client's, with tabs between, and prints what
 * comes of each handshake. Settings are KEY=VALUE with spaces between, each in base64.
 */
public class Handshakes {
    public static void main(String[] args) throws Exception {
        var in = new BufferedReader(new InputStreamReader(System.in));
        var out = new PrintStream(System.out, true, "UTF-8");
        for (String line; (line = in.readLine()) != null; ) {
            String[] fields = line.split("\t");
            try {
                SSLEngine server = factory(fields[1]).createServerSslEngine("client", 1);
                SSLEngine client = factory(fields[2]).createClientSslEngine(fields[0], 1, "https");
                shake(server, client);
                out.println(client.getSession().getPeerPrincipal().getName() + "|" + server.getSession().getPeerPrincipal().getName());
            } catch (Exception e) {
                out.println("refused: " + (e + " " + e.getCause()).replace('\n', ' '));
            }
        }
    }

    static DefaultSslEngineFactory factory(String settings) {
        Map<String, Object> values = new HashMap<>();
        for (String encoded : settings.split(" ")) {
            String[] pair = new String(Base64.getDecoder().decode(encoded), StandardCharsets.UTF_8).split("=", 2);
            values.put(pair[0], pair[1]);
        }
        Map<String, Object> parsed = new HashMap<>(new ConfigDef().withClientSslSupport().parse(values));
        parsed.put("ssl.client.auth", values.get("ssl.client.auth"));
        var factory = new DefaultSslEngineFactory();
        factory.configure(parsed);
        return factory;
    }

    static void shake(SSLEngine server, SSLEngine client) throws SSLException {
        ByteBuffer up = ByteBuffer.allocate(1 << 17), down = ByteBuffer.allocate(1 << 17), plain = ByteBuffer.allocate(1 << 17);
        server.beginHandshake();
        client.beginHandshake();
        for (int i = 0; i < 40; i++) {
            step(client, down, up, plain);
            step(server, up, down, plain);
        }
    }

    static void step(SSLEngine engine, ByteBuffer in, ByteBuffer out, ByteBuffer plain) throws SSLException {
        engine.wrap(ByteBuffer.allocate(0), out);
        engine.unwrap(in.flip(), plain);
        in.compact();
        for (Runnable task; (task = engine.getDelegatedTask()) != null; ) task.run();
    }
}
