// The benchmark's Node app.
process.getBuiltinModule("node:http").createServer((_, response) => response.end("hello")).listen(3000);
