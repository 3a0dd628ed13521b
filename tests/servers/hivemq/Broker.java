import com.hivemq.configuration.service.InternalConfigurations;
import com.hivemq.embedded.EmbeddedHiveMQ;
import java.nio.file.Path;

/** HiveMQ CE, open to anyone on loopback, configured from the working directory. */
public final class Broker {
    public static void main(String[] arguments) throws InterruptedException {
        InternalConfigurations.AUTH_DENY_UNAUTHENTICATED_CONNECTIONS.set(false);
        EmbeddedHiveMQ.builder()
                .withConfigurationFolder(Path.of("conf").toAbsolutePath())
                .withDataFolder(Path.of("data").toAbsolutePath())
                .withExtensionsFolder(Path.of("extensions").toAbsolutePath())
                .build()
                .start()
                .join();
        Thread.currentThread().join();
    }
}
