package drey;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.Method;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassReader;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Type;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.ClassNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodNode;

/** Loads a job's classes without initializing them, and parses their bytecode. */
final class StateClasses {
    /** A method and the class that declares it. */
    static final class Declaration {
        final Class<?> owner;
        final MethodNode method;

        Declaration(Class<?> owner, MethodNode method) {
            this.owner = owner;
            this.method = method;
        }
    }

    private final ClassLoader loader;
    private final Map<String, Optional<Class<?>>> classes = new HashMap<>();
    /** Class files, with one char per byte. */
    private final Map<Class<?>, String> contents = new HashMap<>();
    private final Map<Class<?>, ClassNode> nodes = new HashMap<>();
    private final Map<Class<?>, Boolean> contextTypes = new HashMap<>();

    StateClasses(ClassLoader loader) {
        this.loader = loader;
    }

    /** Returns null if the class is absent, as a library's optional dependency may be. */
    Class<?> loadClass(String internalName) {
        return classes.computeIfAbsent(internalName, name -> {
            try {
                return Optional.of(Class.forName(name.replace('/', '.'), false, loader));
            } catch (ClassNotFoundException | LinkageError e) {
                return Optional.empty();
            }
        }).orElse(null);
    }

    static boolean isFlink(Class<?> type) {
        return type.getName().startsWith("org.apache.flink.");
    }

    static boolean isPlatform(Class<?> type) {
        return type.isArray() || type.getName().matches("(javax?|jdk|sun|scala|kotlin)\\..*");
    }

    /** These superclasses register no state of their own, except for a ListCheckpointed function. */
    static boolean isFlinkBase(Class<?> type) {
        return isFlink(type) && type.getName().matches(".*\\.Abstract(RichFunction|(Async\\w*)?(Udf)?StreamOperator(V2)?)");
    }

    /** Covers the descriptors of the asynchronous state API too. */
    static boolean isDescriptor(Class<?> type) {
        boolean isBaseClass = type != null && isFlink(type) && type.getName().endsWith(".StateDescriptor");
        return isBaseClass || type != null && isDescriptor(type.getSuperclass());
    }

    /** Reports whether state can be registered through an object of type. */
    boolean isContext(Type type) {
        boolean isFlinkType = type.getSort() == Type.OBJECT && type.getInternalName().startsWith("org/apache/flink/");
        Class<?> loaded = isFlinkType ? loadClass(type.getInternalName()) : null;
        return loaded != null && contextTypes.computeIfAbsent(loaded, key -> Arrays.stream(key.getMethods()).anyMatch(StateClasses::providesState));
    }

    private static boolean providesState(Method method) {
        return method.getReturnType().getName().matches(".*(StateStore|\\.RuntimeContext)")
                || Arrays.stream(method.getParameterTypes()).anyMatch(StateClasses::isDescriptor);
    }

    /** Returns type, its superclasses and then its interfaces, which is the order of method resolution. */
    static Set<Class<?>> listSupertypes(Class<?> type) {
        Set<Class<?>> supertypes = new LinkedHashSet<>();
        for (Class<?> superclass = type; superclass != null; superclass = superclass.getSuperclass()) {
            supertypes.add(superclass);
        }
        for (Class<?> superclass : supertypes.toArray(new Class<?>[0])) {
            for (Class<?> implemented : superclass.getInterfaces()) {
                for (Class<?> inherited : listSupertypes(implemented)) {
                    supertypes.remove(inherited); // An interface must follow every interface that extends it.
                    supertypes.add(inherited);
                }
            }
        }
        return supertypes;
    }

    /** Returns the implementation that a call on type selects, or null if it is abstract or the platform's. */
    Declaration resolveMethod(Class<?> type, String name, String descriptor) {
        for (Class<?> supertype : listSupertypes(type)) {
            for (MethodNode method : parseClass(supertype).methods) {
                if (method.name.equals(name) && method.desc.equals(descriptor) && method.instructions.size() > 0) {
                    return new Declaration(supertype, method);
                }
            }
        }
        return null;
    }

    /** Reports whether the class file of type contains text. */
    boolean containsText(Class<?> type, String text) {
        return readClass(type).contains(text);
    }

    ClassNode parseClass(Class<?> type) {
        return nodes.computeIfAbsent(type, key -> {
            byte[] bytes = readClass(key).getBytes(StandardCharsets.ISO_8859_1);
            return bytes.length == 0 ? new ClassNode() : new Bytecode(bytes, ClassReader.SKIP_DEBUG | ClassReader.SKIP_FRAMES).node;
        });
    }

    private String readClass(Class<?> type) {
        return contents.computeIfAbsent(type, key -> {
            if (isPlatform(key) || key.getName().contains("$$Lambda")) {
                return "";
            }
            URL url = loader.getResource(Type.getInternalName(key) + ".class");
            if (url == null) {
                throw new IllegalStateException(key.getName() + " has no class file");
            }
            try {
                return new String(Bytecode.readClassFile(url), StandardCharsets.ISO_8859_1);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        });
    }
}
