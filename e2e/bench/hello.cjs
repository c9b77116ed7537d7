// The benchmark's Node app. Its argument is the megabytes of small objects to hold.
const held = (globalThis.held = []);
while (process.memoryUsage().heapUsed < Number(process.argv[2] ?? 0) * 2 ** 20) {
  held.push(Array.from({ length: 20000 }, (_, i) => ({ id: i, name: `user-${held.length}-${i}`, score: Math.random() })));
}
process.getBuiltinModule("node:http").createServer((_, response) => response.end("hello")).listen(3000);
