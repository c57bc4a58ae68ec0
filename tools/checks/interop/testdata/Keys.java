import java.util.Map;

import org.apache.kafka.common.config.ConfigDef;

/** Prints each setting of the Kafka on the class path: scope, key, type, default, and where it may be stored. */
public class Keys {
    public static void main(String[] args) throws Exception {
        ConfigDef broker = (ConfigDef) ofObject("kafka.server.KafkaConfig", "configDef");
        Map<?, ?> modes = (Map<?, ?>) ofObject("kafka.server.DynamicBrokerConfig", "dynamicConfigUpdateModes");
        for (ConfigDef.ConfigKey key : broker.configKeys().values()) {
            print("broker", key, modes.get(key.name));
        }
        for (ConfigDef.ConfigKey key : topicSettings().configKeys().values()) {
            print("topic", key, null);
        }
    }

    static ConfigDef topicSettings() throws Exception {
        try {
            return (ConfigDef) Class.forName("org.apache.kafka.storage.internals.log.LogConfig").getMethod("configDefCopy").invoke(null);
        } catch (ClassNotFoundException older) {
            return (ConfigDef) ofObject("kafka.log.LogConfig", "configDefCopy");
        }
    }

    /** Calls a method of a Scala object. */
    static Object ofObject(String name, String method) throws Exception {
        Class<?> type = Class.forName(name + "$");
        return type.getMethod(method).invoke(type.getField("MODULE$").get(null));
    }

    static void print(String scope, ConfigDef.ConfigKey key, Object mode) {
        String fallback = key.hasDefault() && key.defaultValue != null ? ConfigDef.convertToString(key.defaultValue, key.type) : "";
        System.out.println(String.join("\t", scope, key.name, key.type.name(), fallback, String.valueOf(mode)));
    }
}
