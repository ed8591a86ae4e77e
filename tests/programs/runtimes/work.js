// Runs hot code through the JIT, with exceptions, garbage, a stack overflow, a worker and a child.
const { execFileSync } = require("child_process");
const { Worker, isMainThread, parentPort } = require("worker_threads");

function work() {
  let sum = 0;
  for (let i = 0; i < 100000; i++) {
    try {
      sum += JSON.parse(i % 1000 ? `[${i}]` : "[")[0];
    } catch {
      sum -= 1;
    }
  }
  return sum;
}

function overflow() {
  return overflow() + 1;
}

if (isMainThread) {
  try {
    overflow();
  } catch (error) {
    console.log(error.name);
  }
  console.log(work(), execFileSync("echo", ["child"]).toString());
  new Worker(__filename).on("message", (sum) => console.log("done", sum));
} else {
  parentPort.postMessage(work());
}
