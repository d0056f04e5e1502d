/** A data folder as it is committed: each SQLite database as SQL, each artifact gzipped, and every other file as it is. */
import { copyFileSync, globSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { gunzipSync, gzipSync } from "node:zlib";

/** A lock holds nothing, and a database's side files are read with it. */
const LEFT_OUT = /\.sqlite(?:\.lock|-wal|-shm)$/;

export function dumpFolder(data, to) {
  for (const [source, target] of filesOf(data, to)) {
    if (source.endsWith(".sqlite")) writeFileSync(`${target}.sql`, sqlOf(source));
    else if (source.includes("/artifacts/"))
      writeFileSync(`${target}.gz`, gzipSync(readFileSync(source), { level: 9 }));
    else copyFileSync(source, target);
  }
}

export function restoreFolder(dump, data) {
  for (const [source, target] of filesOf(dump, data)) {
    if (source.endsWith(".sqlite.sql")) {
      using database = new DatabaseSync(target.replace(/\.sql$/, ""), { enableForeignKeyConstraints: false });
      database.exec(readFileSync(source, "utf8"));
    } else if (source.endsWith(".gz")) {
      writeFileSync(target.replace(/\.gz$/, ""), gunzipSync(readFileSync(source)));
    } else copyFileSync(source, target);
  }
}

/** Each table's number of rows, by its name. */
export function rowCountsOf(data) {
  using database = new DatabaseSync(join(data, "loams.sqlite"));
  const tables = database.prepare("select name from sqlite_schema where type = 'table'").all();
  const countOf = (name) => database.prepare(`select count(*) as count from "${name}"`).get().count;
  return new Map(tables.map(({ name }) => [name, countOf(name)]));
}

function* filesOf(from, to) {
  for (const name of globSync("**", { cwd: from })) {
    if (LEFT_OUT.test(name) || !statSync(join(from, name)).isFile()) continue;
    mkdirSync(dirname(join(to, name)), { recursive: true });
    yield [join(from, name), join(to, name)];
  }
}

function sqlOf(path) {
  using database = new DatabaseSync(path);
  const all = (sql) => database.prepare(sql).all();
  const statements = all("select type, name, sql from sqlite_schema where sql is not null").flatMap(
    ({ type, name, sql }) => {
      if (type !== "table") return [sql];
      const values = all(`pragma table_info("${name}")`).map((column) => `quote("${column.name}")`);
      const rows = all(`select concat_ws(', ', ${values}) as row from "${name}"`);
      const inserts = rows.map(({ row }) => `INSERT INTO "${name}" VALUES (${row})`);
      // SQLite makes that one itself, and fills it as rows go into the table that needs it.
      return [name === "sqlite_sequence" ? `DELETE FROM ${name}` : sql, ...inserts];
    },
  );
  return ["BEGIN", ...statements, "COMMIT"].map((it) => `${it};\n`).join("");
}
