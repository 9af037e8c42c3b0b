// Runs the module N.mjs on the rows in N.json, and writes its answers to N.out. The argument is the number of jobs.
// JSON has no NaN or infinity, so a number travels as {"number": text}.
import { readFileSync, writeFileSync } from "node:fs";

const boxed = (_, value) => (typeof value === "number" ? { number: String(value) } : value);

for (let job = 0; job < Number(process.argv[2]); job++) {
  const { predict, explain } = await import(`./${job}.mjs`);
  const rows = JSON.parse(readFileSync(`${job}.json`, "utf8")).map((cells) =>
    Object.fromEntries(cells.map(([name, value]) => [name, value?.number ? Number(value.number) : value])),
  );
  const answers = rows.map((row) => ({ ...explain(row), "prediction/predict": predict(row) }));
  writeFileSync(`${job}.out`, JSON.stringify(answers, boxed));
}
