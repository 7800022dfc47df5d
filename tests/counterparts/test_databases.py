"""SQLite, PostgreSQL and MariaDB."""

import sqlite3

import pytest

from tests.counterparts.conftest import PASSWORD
from tests.support import reply

ROWS = """
databases: {db: {url: "${{ env.DATABASE }}"}}
witnesses:
  items: {sql: {database: db, query: select * from items}}
  shuffled: {sql: {database: db, query: "select * from items order by ${RANDOM}"}}
tests:
  - id: pass-fixture
    steps:
      - sql: {database: db, writes: true, query: "create table items (id integer primary key, name text)"}
      - sql:
          {database: db, writes: true, query: "insert into items values (1, :a), (2, 'b'), (3, 'c'), (4, 'd')", params: {a: "t'é\\\\a"}}
        expect: {changed: [items]}
  - id: pass-values-stay-values
    needs: [pass-fixture]
    steps:
      - sql: {database: db, query: "select id from items where name = :name", params: {name: "x' or '1'='1"}}
        expect: {json: {$: {count: 0}}, unchanged: [shuffled]}
      - sql: {database: db, query: "select name, ' :id 5%' as plain, null as none_ from items where id = :id", params: {id: 1}}
        expect: {json: {"$[0]": {equals: {name: "t'é\\\\a", plain: " :id 5%", none_: null}}}}
  - id: fail-a-change-is-seen
    needs: [pass-fixture]
    sql: {database: db, writes: true, query: "update items set name = 'e' where id = 4"}
    expect: {unchanged: [items]}
  - id: error-mistakes
    needs: [pass-fixture]
    each:
      - {params: {}}
      - {params: {id: 1, other: 2}}
    sql: {database: db, query: "select id from items where id = :id", params: "${{ vars.params }}"}
  - {id: error-two-columns-of-a-name, sql: {database: db, query: "select 1 as n, 2 as n"}}
  - {id: error-no-table, sql: {database: db, query: select * from itmes}, expect: {json: {$: {count: 0}}}}
  - {id: error-slow, timeout: 1s, sql: {database: db, query: "${SLOW}"}}
"""
WRITES = ["delete from items returning id", "drop table items", "commit; delete from items; commit; select 1 as n"]


def check(project, url, random, slow, writes, more=""):
    rows = ROWS.replace("${RANDOM}", random).replace("${SLOW}", slow)
    for number, query in enumerate(WRITES + writes):
        sql = {"database": "db", "query": query}
        rows += f"  - {{id: error-write-{number}, needs: [pass-fixture], sql: {sql}, expect: {{unchanged: [items]}}}}\n"
    outcome = project.run(rows + more, DATABASE=url)
    assert PASSWORD not in outcome.everything
    assert '+ {"id": 4, "name": "e"}' in outcome.rows["fail-a-change-is-seen"]["steps"][0]["findings"][0]["change"]
    after = """
        databases: {db: {url: "${{ env.DATABASE }}"}}
        tests:
          - {id: pass-all-there, sql: {database: db, query: select * from items}, expect: {json: {$: {count: 4}}}}
          - {id: pass-dropped, needs: [pass-all-there], sql: {database: db, query: drop table items, writes: true}}
    """
    project.run(after, DATABASE=url)


@pytest.mark.heavy
def test_sqlite(project):
    project.write("a #b.db", "")
    endless = "with recursive n(i) as (select 1 union all select i from n) select count(*) from n"
    writes = ["attach 'new.db' as new", "vacuum into 'new.db'", "pragma user_version = 3", "pragma journal_mode = wal"]
    more = """\
  - id: error-a-quoted-name-is-not-text
    needs: [pass-fixture]
    sql: {database: db, query: 'select count(*) as n from items where "nmae" = :name', params: {name: b}}
    expect: {json: {"$[0].n": 0}}
  - id: pass-quoted-names
    needs: [pass-fixture]
    sql: {database: db, query: 'select max("id"), ''"x"'' as "a""b :c" from "items"'}
    expect: {json: {"$[0]": {equals: {'max("id")': 4, 'a"b :c': '"x"'}}}}
  - id: pass-bytes-are-not-their-hex
    needs: [pass-fixture]
    steps:
      - sql: {database: db, writes: true, query: "update items set name = x'6162' where id = 3"}
      - sql: {database: db, writes: true, query: "update items set name = '6162' where id = 3"}
        expect: {changed: [items]}
"""
    check(project, "sqlite:///a #b.db", "random()", endless, writes, more)
    assert [path.name for path in project.path.glob("*.db*")] == ["a #b.db"]


@pytest.mark.heavy
def test_postgresql(project, postgresql):
    writes = [
        "set transaction read write; delete from items returning id",
        "with gone as (delete from items returning id) select * from gone",
        "select set_config('transaction_read_only', 'off', false)",
        "do $$ begin set transaction read write; delete from items; end $$",
        "do $$ begin reset transaction_read_only; delete from items; commit; end $$",
        "do $$ begin reset transaction_read_only; delete from items; end $$",
    ]
    more = """\
  - id: pass-types
    sql:
      database: db
      query: >
        select :n::numeric as n, '{"a":0.10000000000000000001}'::jsonb as j, date '2030-01-02' as d,
        'ab'::bytea as b, array[1, 2] as l, 'NaN'::float as f, true as t
      params: {n: 2936.23380448434092597}
    expect:
      json:
        $[0]:
          equals: {n: 2936.23380448434092597, j: {a: 0.10000000000000000001}, d: 2030-01-02, b: "6162", l: [1, 2], f: NaN, t: true}
  - id: pass-the-slow-query-was-stopped
    sql: {database: db, query: "select pid from pg_stat_activity where wait_event = 'PgSleep'"}
    delay: 500ms
    within: 10s
    expect: {json: {$: {count: 0}}}
"""
    options = "?autocommit=false&prepare_threshold=9&options=-cdefault_transaction_read_only%3Doff"
    check(project, postgresql + options, "random()", "select pg_sleep(600)", writes, more)


@pytest.mark.heavy
def test_mariadb(project, mariadb):
    writes = [
        "truncate table items",
        "set statement tx_read_only = 0 for drop table items",
        "set statement tx_read_only = 0 for delete from items returning id",
        "begin not atomic commit; set session transaction read write; delete from items; commit; select 1 as n; end",
    ]
    more = """\
  - id: pass-types
    sql:
      database: db
      query: "select cast(:n as decimal(30, 17)) as n, date '2030-01-02' as d, x'6162' as b"
      params: {n: 2936.23380448434092597}
    expect: {json: {"$[0]": {equals: {n: 2936.23380448434092597, d: 2030-01-02, b: "6162"}}}}
  - id: pass-the-slow-query-was-stopped
    sql: {database: db, query: "select id from information_schema.processlist where state = 'User sleep'"}
    delay: 500ms
    within: 3s
    expect: {json: {$: {count: 0}}}
"""
    check(project, mariadb + "?client_flag=65536&autocommit=true", "rand()", "select sleep(600)", writes, more)


@pytest.mark.heavy
def test_mariadb_tables_that_cannot_roll_back(project, mariadb):
    project.run(
        """
        databases:
          db: {url: "${{ env.DATABASE }}"}
          early: {url: "${{ env.DATABASE }}?init_command=delete%20from%20old"}
        witnesses: {old: {sql: {database: db, query: select * from old}}}
        tests:
          - {id: pass-made, sql: {database: db, writes: true, query: create table old engine = MyISAM as select 1 as n}}
          - id: error-write
            needs: [pass-made]
            sql: {database: db, query: set statement tx_read_only = 0 for delete from old returning n}
            expect: {unchanged: [old]}
          - {id: error-early, needs: [pass-made], sql: {database: early, query: select 1 as n}, expect: {unchanged: [old]}}
        """,
        DATABASE=mariadb,
    )


def test_profiles_hosts_passwords_and_drivers(project):
    sqlite3.connect(project.path / "here.db").executescript("create table t (n); insert into t values (1)")
    project.server.routes["/config"] = reply(f"password={PASSWORD}")
    project.write("absent/pymysql.py", "raise ImportError")
    outcome = project.run(
        """
        databases:
          main: {url: "sqlite:///gone.db"}
          gone: {url: "sqlite:///gone.db"}
          far: {url: "postgresql://app:db-p%40ss%2F7Hq2xLw9@localhost:${{ ports.none }}/app"}
          hidden: {url: "postgresql://127.0.0.1:${{ ports.none }}/app?host=localhost"}
          down: {url: "postgres://127.0.0.1:${{ ports.none }}/app"}
          odd: {url: "postgres://127.0.0.1:${{ ports.none }}/app?cursor_factory=x"}
          mysql: {url: "mysql://127.0.0.1:${{ ports.none }}/app"}
        profiles: {local: {hosts: [127.0.0.1], read_only: true, databases: {main: {url: "sqlite:///here.db"}}}}
        tests:
          - {id: pass-overridden, sql: {database: main, query: select n from t}, capture: {n: {json: "$[0].n"}}}
          - {id: skipped-it-writes, sql: {database: main, query: delete from t, writes: true}}
          - {id: fail-leak, http: {target: api, path: /config}}
          - {id: pass-revealed, http: {target: api, path: /config}, reveals: [databases.far]}
          - {id: error, each: {db: [gone, far, hidden, down, odd, mysql]}, sql: {database: "${{ vars.db }}", query: select 1}}
        """,
        PYTHONPATH=str(project.path / "absent"),
    )
    reasons = ["there is no file", "`hosts`", "`hosts`", "refused", "`cursor_factory`", "release-matrix[mysql]"]
    for number, reason in enumerate(reasons, 1):
        assert reason in outcome.rows[f"error/{number}"]["reason"]
    assert PASSWORD not in outcome.everything and not (project.path / "gone.db").exists()


def test_a_template_in_a_query_is_refused(project):
    project.declare("""
        databases: {db: {url: "sqlite:///a.db"}}
        tests: [{id: H1, sql: {database: db, query: "select '${{ run.id }}'"}}]
    """)
    outcome = project.matrix("validate")
    assert outcome.code == 2 and "rows.yaml:2" in outcome.text and "`params`" in outcome.text
