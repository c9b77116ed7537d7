// A Socket.IO server whose heartbeat is far quicker than the usual 25 seconds, and which compresses all that it may.
import { createServer } from "node:http";
import { Server } from "socket.io";

const http = createServer((_, answer) => answer.setHeader("Content-Type", "text/html").end('<script src="/socket.io/socket.io.js"></script>'));
let connections = 0;
new Server(http, { pingInterval: 300, pingTimeout: 5000, perMessageDeflate: { threshold: 0 } }).on("connection", (socket) => {
  connections++;
  socket.on("count", (reply) => reply(connections));
});
http.listen(3000);
