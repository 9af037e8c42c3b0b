import java.io.File;
import java.io.PrintWriter;
import java.util.Map;
import java.util.function.Function;

/** Scores the rows in N.rows with N.pmml, and writes the fields that the one row of N.fields names to N.out. */
final class PmmlHarness {
    interface Loader {
        Function<Map<String, Object>, Map<String, ?>> load(File document) throws Exception;
    }

    private PmmlHarness() {}

    static void run(int jobs, Loader loader) throws Exception {
        for (int job = 0; job < jobs; job++) {
            Function<Map<String, Object>, Map<String, ?>> model = loader.load(new File(job + ".pmml"));
            RulecHarness harness = new RulecHarness();
            Map<String, Object> fields = RulecHarness.readRows(job + ".fields").get(0);
            for (Map<String, Object> row : RulecHarness.readRows(job + ".rows")) {
                Map<String, ?> answer = model.apply(row);
                fields.forEach((output, field) -> {
                    if (answer.containsKey(field)) {
                        harness.record(output, answer.get(field));
                    }
                });
            }
            try (PrintWriter out = new PrintWriter(job + ".out", "US-ASCII")) {
                harness.outputs.forEach((name, tokens) -> out.println(name + tokens));
            }
        }
    }
}
