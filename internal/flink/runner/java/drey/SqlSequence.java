package drey;

import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** The main class of a SQL script in a batch run. It has the arguments of Sql, and waits for each statement's job before the next statement. */
public final class SqlSequence {
    private SqlSequence() {}

    public static void main(String[] args) {
        TableEnvironment environment = Sql.createEnvironment(args);
        for (int i = 1; i < args.length; i += 2) {
            try {
                TableResult result = Sql.applyStatement(environment, args[i], false);
                if (result != null && result.getJobClient().isPresent()) {
                    result.await();
                }
            } catch (Exception e) {
                throw Sql.addLineNumber(e, args[i - 1]);
            }
        }
    }
}
