package drey;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;
import java.util.Arrays;

/**
 * A Java agent that lets Flink exit after a fatal error. FlinkSecurityManager.forceProcessExit begins with
 * System.setSecurityManager(null), which throws on a Java without the security manager, and the process would hang.
 */
public final class FatalExit implements ClassFileTransformer {
    private static final String TARGET = "org.apache.flink.core.security.FlinkSecurityManager";
    private static final byte NOP = 0;
    private static final byte ACONST_NULL = 1;
    private static final byte GETSTATIC = (byte) 0xb2;
    private static final byte INVOKESTATIC = (byte) 0xb8;

    public static void premain(String options, Instrumentation instrumentation) throws ClassNotFoundException {
        if (canUnsetSecurityManager()) {
            return;
        }
        FatalExit transformer = new FatalExit();
        instrumentation.addTransformer(transformer);
        Class.forName(TARGET, false, ClassLoader.getSystemClassLoader());
        // A registered transformer would slow down the loading of every other class.
        instrumentation.removeTransformer(transformer);
    }

    private static boolean canUnsetSecurityManager() {
        double version = Double.parseDouble(System.getProperty("java.specification.version"));
        return version < 18 || version < 24 && "allow".equals(System.getProperty("java.security.manager"));
    }

    /** Blanks the class's only static call with the argument null. */
    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> redefined, ProtectionDomain domain, byte[] bytes) {
        for (int i = 0; TARGET.replace('.', '/').equals(name) && i + 4 < bytes.length; i++) {
            if (bytes[i] == ACONST_NULL && bytes[i + 1] == INVOKESTATIC && bytes[i + 4] == GETSTATIC) {
                byte[] patched = bytes.clone();
                Arrays.fill(patched, i, i + 4, NOP);
                return patched;
            }
        }
        return null;
    }
}
