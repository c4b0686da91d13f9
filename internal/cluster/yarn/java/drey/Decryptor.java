package drey;

import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Base64;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/** Decrypts staged files in a container's working directory, before Flink starts. encryption.go writes them. */
public final class Decryptor {
    private static final int NONCE_BYTES = 12;
    private static final int TAG_BITS = 128;

    /** For each argument NAME, reads NAME.encrypted and writes NAME. */
    public static void main(String[] names) throws Exception {
        SecretKeySpec key = new SecretKeySpec(Base64.getDecoder().decode(System.getenv("DREY_STAGING_SECRET")), "AES");
        Cipher cipher = Cipher.getInstance("AES/GCM/NoPadding");
        for (String name : names) {
            byte[] content = Files.readAllBytes(Paths.get(name + ".encrypted"));
            cipher.init(Cipher.DECRYPT_MODE, key, new GCMParameterSpec(TAG_BITS, content, 0, NONCE_BYTES));
            Files.write(Paths.get(name), cipher.doFinal(content, NONCE_BYTES, content.length - NONCE_BYTES));
        }
    }
}
