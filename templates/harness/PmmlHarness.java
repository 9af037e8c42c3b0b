import java.io.File;
import java.io.PrintWriter;
import java.util.List;
import java.util.Map;
import org.jpmml.evaluator.Evaluator;
import org.jpmml.evaluator.EvaluatorUtil;
import org.jpmml.evaluator.LoadingModelEvaluatorBuilder;

/**
 * Scores the rows in N.rows with N.pmml, and writes the fields that the one row of N.fields names to N.out.
 * The argument is the number of jobs.
 */
public final class PmmlHarness {
    private PmmlHarness() {}

    public static void main(String[] arguments) throws Exception {
        for (int job = 0; job < Integer.parseInt(arguments[0]); job++) {
            Evaluator evaluator = new LoadingModelEvaluatorBuilder().load(new File(job + ".pmml")).build();
            RulecHarness harness = new RulecHarness();
            List<Map<String, Object>> rows = RulecHarness.readRows(job + ".rows");
            Map<String, Object> fields = RulecHarness.readRows(job + ".fields").get(0);
            for (Map<String, Object> row : rows) {
                Map<String, ?> answer = evaluator.evaluate(row);
                fields.forEach((output, field) -> {
                    if (answer.containsKey(field)) {
                        harness.record(output, EvaluatorUtil.decode(answer.get(field)));
                    }
                });
            }
            try (PrintWriter out = new PrintWriter(job + ".out", "US-ASCII")) {
                harness.outputs.forEach((name, tokens) -> out.println(name + tokens));
            }
        }
    }
}
