package drey;

import java.io.File;
import java.lang.reflect.Field;
import java.util.UUID;
import org.rocksdb.DBOptions;

/**
 * RocksDB names a log outside its directory after that directory's path. Flink checks the length of that name for an
 * operator's instance, but not for the temporary instances of a rescale, whose paths are longer. Such a restore would fail.
 */
public final class RocksDbLogs {
    private static final int MAX_FILE_NAME_LENGTH = 255;

    private RocksDbLogs() {}

    public static void relocateDefaultDbLogDir(Object resourceContainer, DBOptions options) throws Throwable {
        if (fitsFileName(resourceContainer)) {
            CallRedirector.callOriginal(resourceContainer, "relocateDefaultDbLogDir", options);
        }
    }

    private static boolean fitsFileName(Object resourceContainer) {
        try {
            Field field = resourceContainer.getClass().getDeclaredField("instanceRocksDBPath");
            field.setAccessible(true);
            File instance = (File) field.get(resourceContainer);
            return instance == null || new File(instance.getParent(), UUID.randomUUID() + "_LOG").getAbsolutePath().length() <= MAX_FILE_NAME_LENGTH;
        } catch (ReflectiveOperationException e) {
            return true;
        }
    }
}
