import org.jpmml.evaluator.Evaluator;
import org.jpmml.evaluator.EvaluatorUtil;
import org.jpmml.evaluator.LoadingModelEvaluatorBuilder;

/** The argument is the number of jobs. */
public final class JpmmlHarness {
    public static void main(String[] arguments) throws Exception {
        PmmlHarness.run(Integer.parseInt(arguments[0]), document -> {
            Evaluator evaluator = new LoadingModelEvaluatorBuilder().load(document).build();
            return row -> EvaluatorUtil.decodeAll(evaluator.evaluate(row));
        });
    }
}
