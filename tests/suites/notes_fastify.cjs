// Fastify 4 ends a path at a semicolon, so it routes /notes;word/137 as /notes: node notes_fastify.cjs PORT
const app = require("fastify")();
let next = 100;
let notes = [1, 2, 3, 4, 5].map((id) => ({ id, folder: 1 }));

app.get("/notes", async (request) => notes.filter((note) => note.folder == (request.query.folder ?? note.folder)));
app.post("/notes", async () => notes[notes.push({ id: next++, folder: 777 }) - 1]);
app.delete("/notes", async () => (notes = []));
app.delete("/notes/:id", async (request, reply) => {
  if (request.headers["x-user"] !== "alice") return reply.code(403).send();
  return (notes = notes.filter((note) => note.id != request.params.id)).length;
});
app.listen({ port: Number(process.argv[2]), host: "127.0.0.1" });
