package drey;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;

/**
 * Keeps the JVM from taking a class of Java 5 or older from a class-data archive. Once any agent or profiler has
 * retransformed a class, that crashes Java 17 to 23 (JDK-8342303). Earlier versions archive no such class.
 */
final class OldClassReloader implements ClassFileTransformer {
    private static final int MAJOR_VERSION_OFFSET = 7, JAVA_6_MAJOR_VERSION = 50;

    static void installIfNeeded(Instrumentation instrumentation) {
        double version = Double.parseDouble(System.getProperty("java.specification.version"));
        if (version >= 17 && version < 24) {
            instrumentation.addTransformer(new OldClassReloader());
        }
    }

    /** A copy counts as a change, so the JVM discards the archived class, and with it its subclasses. */
    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> redefined, ProtectionDomain domain, byte[] bytes) {
        return bytes[MAJOR_VERSION_OFFSET] < JAVA_6_MAJOR_VERSION ? bytes.clone() : null;
    }
}
