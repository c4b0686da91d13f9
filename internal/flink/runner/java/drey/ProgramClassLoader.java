package drey;

import java.io.IOException;
import java.io.InputStream;
import java.net.JarURLConnection;
import java.net.URL;
import java.net.URLClassLoader;
import java.security.CodeSigner;
import java.security.CodeSource;
import java.util.Arrays;
import java.util.Enumeration;
import java.util.jar.Manifest;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.CoreOptions;

/** Resolves classes in the same order as Flink's user code class loader, and replaces their exit calls. */
final class ProgramClassLoader extends URLClassLoader {
    static {
        registerAsParallelCapable();
    }

    private final URLClassLoader flinkLoader;
    private final String[] parentFirstPrefixes;

    ProgramClassLoader(URLClassLoader flinkLoader, Configuration config) {
        super(flinkLoader.getURLs(), flinkLoader.getParent());
        this.flinkLoader = flinkLoader;
        this.parentFirstPrefixes = config.get(CoreOptions.CLASSLOADER_RESOLVE_ORDER).equalsIgnoreCase("parent-first")
                ? new String[] {""} : CoreOptions.getParentFirstLoaderPatterns(config);
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        if (name.equals(ProgramExit.class.getName())) {
            return ProgramExit.class;
        }
        synchronized (getClassLoadingLock(name)) {
            boolean isChildFirst = Arrays.stream(parentFirstPrefixes).noneMatch(name::startsWith);
            if (isChildFirst && findLoadedClass(name) == null && findResource(toResourceName(name)) != null) {
                return findClass(name);
            }
            return super.loadClass(name, resolve);
        }
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        URL url = findResource(toResourceName(name));
        if (url == null || !url.getProtocol().equals("jar")) {
            return super.findClass(name);
        }
        try {
            JarURLConnection connection = (JarURLConnection) url.openConnection();
            connection.setUseCaches(false); // A cached jar would stay open until the session terminates.
            // Closing the stream closes the jar, from which defineReplacedClass still reads.
            try (InputStream in = connection.getInputStream()) {
                byte[] replaced = ProgramExit.replaceCalls(Bytecode.readAll(in));
                return replaced == null ? super.findClass(name) : defineReplacedClass(name, replaced, connection);
            }
        } catch (IOException e) {
            throw new ClassNotFoundException(name, e);
        }
    }

    private Class<?> defineReplacedClass(String name, byte[] classFile, JarURLConnection origin) throws IOException {
        Manifest manifest = origin.getManifest();
        if (manifest != null && name.contains(".")) {
            try {
                definePackage(name.substring(0, name.lastIndexOf('.')), manifest, origin.getJarFileURL());
            } catch (IllegalArgumentException alreadyDefined) {
                // Java 8 cannot query the packages of one class loader alone.
            }
        }
        CodeSigner[] signers = origin.getJarEntry().getCodeSigners();
        return defineClass(name, classFile, 0, classFile.length, new CodeSource(origin.getJarFileURL(), signers));
    }

    /** Returns null for a class that is not in the program's jars. */
    Bytecode readBytecode(String className) throws IOException {
        URL url = findResource(toResourceName(className));
        return url == null ? null : new Bytecode(Bytecode.readClassFile(url), 0);
    }

    private static String toResourceName(String className) {
        return className.replace('.', '/') + ".class";
    }

    @Override
    public void addURL(URL url) {
        super.addURL(url);
    }

    @Override
    public URL getResource(String name) {
        return flinkLoader.getResource(name);
    }

    @Override
    public Enumeration<URL> getResources(String name) throws IOException {
        return flinkLoader.getResources(name);
    }

    @Override
    public void close() throws IOException {
        super.close();
        flinkLoader.close();
    }
}
