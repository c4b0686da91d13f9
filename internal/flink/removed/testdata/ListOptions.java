import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.FallbackKey;
import org.apache.flink.runtime.state.StateBackendLoader;

/** Prints a line for each ConfigOption of the jars in a directory: its keys, a tab, and its values if they are fixed. */
public class ListOptions {
    public static void main(String[] args) throws Exception {
        for (Path path : Files.newDirectoryStream(Path.of(args[0]), "flink-*.jar")) {
            try (JarFile jar = new JarFile(path.toFile())) {
                for (JarEntry entry : Collections.list(jar.entries())) {
                    if (mayDeclareSettings(jar, entry)) {
                        printOptions(entry.getName().replace(".class", "").replace('/', '.'));
                    }
                }
            }
        }
    }

    /** The options of connectors and formats belong to tables. */
    private static boolean mayDeclareSettings(JarFile jar, JarEntry entry) throws Exception {
        return entry.getName().matches("org/apache/flink/(?!shaded|connector|formats|table/(factories|descriptors)).*\\.class")
                && new String(jar.getInputStream(entry).readAllBytes(), StandardCharsets.ISO_8859_1).contains("configuration/ConfigOptions");
    }

    private static void printOptions(String className) throws Exception {
        Field[] fields;
        try {
            fields = Class.forName(className).getDeclaredFields();
        } catch (LinkageError needsHadoop) {
            return;
        }
        for (Field field : fields) {
            if (field.getType() == ConfigOption.class && Modifier.isStatic(field.getModifiers())) {
                field.setAccessible(true);
                ConfigOption<?> option = (ConfigOption<?>) field.get(null);
                List<String> keys = new ArrayList<>(List.of(option.key()));
                for (FallbackKey fallback : option.fallbackKeys()) {
                    keys.add(fallback.getKey());
                }
                System.out.println(String.join(" ", keys) + "\t" + String.join(" ", listValues(option)));
            }
        }
    }

    private static List<String> listValues(ConfigOption<?> option) throws Exception {
        List<String> values = new ArrayList<>();
        if (option.key().equals("state.backend.type")) {
            for (Field field : StateBackendLoader.class.getFields()) {
                if (field.getName().endsWith("_STATE_BACKEND_NAME")) {
                    values.add((String) field.get(null));
                }
            }
        }
        Method getType = ConfigOption.class.getDeclaredMethod("getClazz");
        getType.setAccessible(true);
        Object[] constants = ((Class<?>) getType.invoke(option)).getEnumConstants();
        if (constants != null) {
            Arrays.stream(constants).forEach(constant -> values.add(constant.toString()));
        }
        return values;
    }
}
