import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassModel;
import java.lang.classfile.CodeElement;
import java.lang.classfile.MethodModel;
import java.lang.classfile.Opcode;
import java.lang.classfile.instruction.FieldInstruction;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;

/** Prints a line for each key that only Flink's client reads: the index of the argument, a lib directory, and the key. */
public class ListClientOptions {
    /** The methods that run only in the client. */
    private static final String CLIENT = "org/apache/flink/(client/(cli/|program/rest/|deployment/(executors/|[A-Z]))"
            + "|yarn/(YarnCluster|YarnApplicationFileUploader|cli/|executors/|configuration/YarnLogConfigUtil"
            + "|Utils#(lambda\\$)?get(QualifiedRemote|RemoteSharedLibPaths)|Utils#setAclsFor)).*";
    /** The methods that do not run on YARN. */
    private static final String OTHER_TARGET = "org/apache/flink/kubernetes/.*";

    public static void main(String[] args) throws Exception {
        for (int index = 0; index < args.length; index++) {
            for (Map.Entry<String, Set<String>> entry : findReaders(Path.of(args[index])).entrySet()) {
                Set<String> readers = entry.getValue();
                // Flink's scripts read the env.* options that no class reads.
                boolean isRead = !readers.isEmpty() || entry.getKey().startsWith("env.");
                if (isRead && readers.stream().allMatch(reader -> reader.matches(CLIENT))) {
                    System.out.println(index + " " + entry.getKey());
                }
            }
        }
    }

    /** Returns, by key, the methods that access its ConfigOption. */
    private static Map<String, Set<String>> findReaders(Path lib) throws Exception {
        Map<String, Set<String>> readersByField = new HashMap<>();
        List<URL> jars = new ArrayList<>();
        for (Path path : Files.newDirectoryStream(lib, "*.jar")) {
            jars.add(path.toUri().toURL());
            if (path.getFileName().toString().startsWith("flink-dist")) {
                scanJar(path, readersByField);
            }
        }
        Map<String, Set<String>> readersByKey = new TreeMap<>();
        try (URLClassLoader loader = new URLClassLoader(jars.toArray(URL[]::new))) {
            readersByField.forEach((field, readers) -> listKeys(loader, field)
                    .forEach(key -> readersByKey.computeIfAbsent(key, _ -> new TreeSet<>()).addAll(readers)));
        }
        return readersByKey;
    }

    private static void scanJar(Path path, Map<String, Set<String>> readersByField) throws Exception {
        try (JarFile jar = new JarFile(path.toFile())) {
            for (JarEntry entry : Collections.list(jar.entries())) {
                if (!entry.getName().matches("org/apache/flink/(?!shaded|kubernetes/shaded).*\\.class")) {
                    continue;
                }
                byte[] classFile = jar.getInputStream(entry).readAllBytes();
                if (new String(classFile, StandardCharsets.ISO_8859_1).contains("configuration/ConfigOption;")) {
                    scanClass(ClassFile.of().parse(classFile), readersByField);
                }
            }
        }
    }

    private static void scanClass(ClassModel model, Map<String, Set<String>> readersByField) {
        String className = model.thisClass().asInternalName();
        for (MethodModel method : model.methods()) {
            // The initializer of a class of options refers to others in their descriptions.
            boolean isDeclaration = method.methodName().equalsString("<clinit>") && className.endsWith("Options");
            for (CodeElement element : method.code().map(code -> code.elementList()).orElse(List.of())) {
                if (element instanceof FieldInstruction access && access.type().stringValue().endsWith("/ConfigOption;")) {
                    Set<String> readers = readersByField.computeIfAbsent(access.owner().asInternalName() + "#" + access.name(), _ -> new TreeSet<>());
                    if (access.opcode() == Opcode.GETSTATIC && !isDeclaration && !className.matches(OTHER_TARGET)) {
                        readers.add(className + "#" + method.methodName());
                    }
                }
            }
        }
    }

    private static List<String> listKeys(ClassLoader loader, String fieldName) {
        String[] parts = fieldName.replace('/', '.').split("#");
        List<String> keys = new ArrayList<>();
        try {
            Field field = loader.loadClass(parts[0]).getDeclaredField(parts[1]);
            if (!Modifier.isStatic(field.getModifiers())) {
                return keys;
            }
            field.setAccessible(true);
            Object option = field.get(null);
            keys.add((String) option.getClass().getMethod("key").invoke(option));
            for (Object fallback : (Iterable<?>) option.getClass().getMethod("fallbackKeys").invoke(option)) {
                keys.add((String) fallback.getClass().getMethod("getKey").invoke(fallback));
            }
        } catch (ReflectiveOperationException | LinkageError inheritedOrNeedsHadoop) {
            return List.of();
        }
        return keys;
    }
}
