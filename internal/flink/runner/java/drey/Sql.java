package drey;

import java.util.Collections;
import java.util.HashSet;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.table.api.StatementSet;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * The main class of a SQL job. Its arguments are pairs of a line number and a statement. It executes what Flink's SQL
 * client would, and release.Script.Validate has rejected what cannot be part of one job.
 */
public final class Sql {
    private static final String KEY = "(?:'([^']*)'|([^\\s=']+))";
    private static final Pattern SET = Pattern.compile("(?is)SET\\b\\s*" + KEY + "\\s*=\\s*(?:'(.*)'|(\\S+))\\s*");
    private static final Pattern RESET = Pattern.compile("(?is)RESET\\b\\s*" + KEY + "?");
    private static final Pattern INSERT = Pattern.compile("(?is)(?:EXECUTE\\s+)?(INSERT\\b.*)");
    private static final Pattern QUERY = Pattern.compile("(?is)(?:EXECUTE\\s+)?(?:\\(|(?:SELECT|WITH|VALUES|TABLE)\\b).*");
    /** These only print, or come after the job and cannot change it. */
    private static final Pattern NO_EFFECT = Pattern.compile("(?is)SET|HELP|CLEAR|(?:SHOW|DESC|DESCRIBE|EXPLAIN|REMOVE\\s+JAR)\\b.*");
    private static final String RUNTIME_MODE = "execution.runtime-mode";

    private Sql() {}

    public static void main(String[] args) {
        StatementSet job = applyStatements(createEnvironment(args), args);
        if (job != null) {
            job.execute();
        }
    }

    /** The runtime mode takes effect only if it is set when the environment is created. */
    static TableEnvironment createEnvironment(String[] args) {
        Configuration settings = new Configuration();
        int lastInsertIndex = findLastInsert(args);
        for (int i = 1; i < args.length; i += 2) {
            applySetOrReset(args[i], settings, i > lastInsertIndex);
        }
        Configuration initialSettings = new Configuration();
        if (settings.containsKey(RUNTIME_MODE)) {
            initialSettings.setString(RUNTIME_MODE, settings.getString(RUNTIME_MODE, null));
        }
        return TableEnvironment.create(initialSettings);
    }

    /** Returns the INSERTs without executing them, or null if there is none: CREATE TABLE AS submits its job itself. */
    static StatementSet applyStatements(TableEnvironment environment, String[] args) {
        Configuration settings = environment.getConfig().getConfiguration();
        StatementSet job = null;
        Set<String> jobNames = new HashSet<>();
        int lastInsertIndex = findLastInsert(args);
        for (int i = 1; i < args.length; i += 2) {
            try {
                Matcher insert = INSERT.matcher(args[i]);
                if (insert.matches()) {
                    job = (job == null ? environment.createStatementSet() : job).addInsertSql(insert.group(1));
                    jobNames.add(settings.get(PipelineOptions.NAME));
                } else {
                    applyStatement(environment, args[i], i > lastInsertIndex);
                }
            } catch (RuntimeException e) {
                throw addLineNumber(e, args[i - 1]);
            }
        }
        if (!jobNames.equals(Collections.singleton(settings.get(PipelineOptions.NAME)))) {
            settings.removeConfig(PipelineOptions.NAME); // It is not the name of every INSERT.
        }
        return job;
    }

    /** Returns null if the statement is not passed to Flink. */
    static TableResult applyStatement(TableEnvironment environment, String statement, boolean isAfterJob) {
        if (QUERY.matcher(statement).matches() ) {
            throw new IllegalArgumentException("a query's rows go nowhere; put INSERT INTO before it");
        }
        boolean isSetting = applySetOrReset(statement, environment.getConfig().getConfiguration(), isAfterJob);
        return isSetting || NO_EFFECT.matcher(statement).matches() ? null : environment.executeSql(statement);
    }

    /** Returns args.length if there is none. */
    private static int findLastInsert(String[] args) {
        for (int i = args.length - 1; i > 0; i -= 2) {
            if (INSERT.matcher(args[i]).matches()) {
                return i;
            }
        }
        return args.length;
    }

    /** Applies a SET or a RESET, and reports whether the statement is one. settings overrides the job's config. */
    private static boolean applySetOrReset(String statement, Configuration settings, boolean isAfterJob) {
        Matcher set = SET.matcher(statement);
        if (set.matches()) {
            settings.setString(getKey(set), (set.group(3) != null ? set.group(3).replace("''", "'") : set.group(4)).trim());
            return true;
        }
        Matcher reset = RESET.matcher(statement);
        if (reset.matches() && !isAfterJob) {
            String resetKey = getKey(reset);
            // Configuration.removeKey also removes every key below the given one.
            settings.keySet().stream().filter(key -> resetKey == null || key.equals(resetKey))
                    .forEach(key -> settings.removeConfig(ConfigOptions.key(key).stringType().noDefaultValue()));
        }
        return reset.matches();
    }

    private static String getKey(Matcher statement) {
        return statement.group(1) != null ? statement.group(1).trim() : statement.group(2);
    }

    static RuntimeException addLineNumber(Exception failure, String line) {
        Throwable root = failure;
        while (root.getCause() != null) {
            root = root.getCause();
        }
        RuntimeException wrapped = new IllegalArgumentException(
                "SQL statement at line " + line + ": " + (root.getMessage() == null ? root : root.getMessage()));
        wrapped.addSuppressed(failure);
        return wrapped;
    }
}
