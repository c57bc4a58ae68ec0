import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.kafka.common.security.kerberos.KerberosName;
import org.apache.kafka.common.security.kerberos.KerberosShortNamer;

/** Reads lines of rules, a principal and a name, and prints them with the name that Kafka gives. */
public class ShortNames {
    public static void main(String[] args) throws Exception {
        for (var line : Files.readAllLines(Path.of(args[0]))) {
            var row = line.split(" ");
            var outcome = "invalid";
            try {
                var namer = KerberosShortNamer.fromUnparsedRules("A.TEST", List.of(row[0].split(",")));
                outcome = "refused";
                outcome = namer.shortName(KerberosName.parse(row[1]));
            } catch (Exception e) {
                System.err.println(e);
            }
            System.out.println(row[0] + " " + row[1] + " " + outcome);
        }
    }
}
