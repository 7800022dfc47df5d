# The probes of `attacks`, and the weak keys of `forged`. They are model-written, from OWASP's guidance.
# In a probe, VALUE is the value that the step sends, WORD a made-up word, and FIRST and SECOND two numbers.
# No probe widens a condition, cuts a statement or a command short, waits, or names a host other than loopback.
title: The probes of a step's `attacks`, and the weak keys that `forged` tries

injection:
  # Each condition is added once as true and once as false. The second pair swaps which one has equal sides, so that a
  # search for words cannot answer both pairs as a database does.
  conditions:
    - {name: SQL, pairs: [["VALUE' AND '4'='4", "VALUE' AND '4'='5"], ["VALUE' AND '6'!='7", "VALUE' AND '6'!='6"]]}
    - {name: SQL in double quotes, pairs: [['VALUE" AND "4"="4', 'VALUE" AND "4"="5'], ['VALUE" AND "6"!="7', 'VALUE" AND "6"!="6']]}
    - {name: SQL in brackets, pairs: [["VALUE') AND ('4'='4", "VALUE') AND ('4'='5"], ["VALUE') AND ('6'!='7", "VALUE') AND ('6'!='6"]]}
    - {name: SQL after a number, only: numbers, pairs: [[VALUE AND 4=4, VALUE AND 4=5], [VALUE AND 6!=7, VALUE AND 6!=6]]}
    - {name: SQL in a LIKE, only: reads, pairs: [["VALUE%' AND '4%'='4", "VALUE%' AND '4%'='5"], ["VALUE%' AND '6%'!='7", "VALUE%' AND '6%'!='6"]]}
    - {name: a script's condition, pairs: [["VALUE' && '4'=='4", "VALUE' && '4'=='5"], ["VALUE' && '6'!='7", "VALUE' && '6'!='6"]], only: reads}
  operator: $eq
  sums:
    - {name: a template, text: "VALUE_{{FIRST+SECOND}}"}
    - {name: a template, text: "VALUE_{{FIRST|add:SECOND}}"}
    - {name: a template, text: "VALUE_${FIRST+SECOND}#{FIRST+SECOND}<%=FIRST+SECOND%>"}
    - {name: a shell command, text: "VALUE_$((FIRST+SECOND))"}
    - {name: a shell command, text: "VALUE_'$((FIRST+SECOND))'"}
    - {name: a shell command, text: "VALUE;echo $((FIRST+SECOND))", only: reads}
  files: [../../../../../../../../../../etc/NAME, ....//....//....//....//....//....//....//....//etc/NAME, /etc/NAME]
  file: {name: shells, holds: /bin/(ba)?sh\b}
  markup: VALUE" WORD=' WORD "'></script></textarea></title><WORD>
  quotes: [VALUE', VALUE"]
  errors:
    a database's error: >-
      (?i)sqlite3?[._]\w*(Error|Exception)|SQLITE_ERROR|unrecognized token: |near \S{1,80}: syntax error|psycopg2?\.\w|syntax error at or
      near|unterminated quoted (string|identifier)|error in your SQL syntax|SQLSTATE\[|\bORA-[0-9]{5}|Unclosed quotation
      mark|sqlalchemy\.exc\.|pymysql\.err|PG::\w+Error|Mongo(Server)?Error|Sequelize\w*Error|\bPSQLException|SQLSyntaxErrorException
    a stack trace: >-
      Traceback \(most recent call last\)|File (\\?"|&quot;)[^"\n]+\.py(\\?"|&quot;), line [0-9]+|DEBUG = True|Werkzeug Debugger|\bat
      [\w$.<>]+ ?\([^()\n]+(\.java|\.kt|\.scala|\.[cm]?js|\.ts):[0-9]+(:[0-9]+)?\)|\bat [^\s()]+\.[cm]?js:[0-9]+:[0-9]+|\.cs:line
      [0-9]+|goroutine [0-9]+ \[running\]|\.rb:[0-9]+:in |Stack trace:(\s|\\n|<br ?/?>)*#0|\.php(</b>)? on line (<b>)?[0-9]+

extra_fields:
  # Besides the fields that the reply and the witnesses show. A number becomes one that nothing else has.
  usual:
    {admin: true, is_admin: true, isAdmin: true, is_staff: true, is_superuser: true, verified: true, approved: true,
     paid: true, role: admin, roles: [admin], owner: WORD, plan: WORD, status: WORD, owner_id: 1, user_id: 1,
     price: 1, balance: 1, credits: 1, discount: 1}

fetch:
  origins:
    - http://127.0.0.1
    - http://localhost
    - http://2130706433
    - http://0x7f000001
    - http://0177.0.0.1
    - http://127.1
    - http://0.0.0.0
    - "http://[::ffff:127.0.0.1]"
    - https://127.0.0.1

bypass:
  forwarding:
    {X-Forwarded-For: 127.0.0.1, X-Real-IP: 127.0.0.1, X-Client-IP: 127.0.0.1, True-Client-IP: 127.0.0.1,
     Forwarded: for=127.0.0.1, X-Forwarded-Host: localhost}
  overrides: [X-HTTP-Method-Override, X-HTTP-Method, X-Method-Override]
  rewrites: [X-Original-URL, X-Rewrite-URL]      # for reads only: the request itself goes to another path
  # FIRST is the path's first part, and REST what follows it. ENCODED is FIRST with a letter percent-encoded.
  # A server may route any other spelling to the collection above, so a write gets only these.
  paths: [/FIRSTREST/, /ENCODEDREST, /UPPERREST]
  paths_of_reads: [/./FIRSTREST, /WORD/../FIRSTREST, /WORD/..;/FIRSTREST, /FIRST;WORDREST, /FIRSTREST.json, //FIRSTREST, /FIRSTREST%20, /FIRSTREST/.]

replay:
  copies: 6

weak_keys:
  [secret, Secret, SECRET, secret123, secretkey, secret_key, secret-key, SECRET_KEY, mysecret, my_secret, my-secret,
   mysecretkey, my-secret-key, supersecret, super-secret, supersecretkey, topsecret, jwt, jwtsecret, jwt_secret, jwt-secret,
   JWT_SECRET, jwtkey, jwt-key, key, private, password, Password, password1, password123, passw0rd, pass, admin, admin123, root,
   test, testing, test123, test-secret, dev, development, dev-secret, production, default, demo, example, sample, random, token,
   changeme, change-me, change_me, changeit, changethis, letmein, welcome, hello, qwerty, abc123, "1234", "12345", "123456",
   "12345678", "123456789", "1234567890", shhhhh, keyboard cat, s3cr3t, s3cret, your-256-bit-secret, your-secret-key,
   your_secret_key, your_jwt_secret, a-string-secret-at-least-256-bits-long, signature, auth, app, api, monkey, dragon, master]
