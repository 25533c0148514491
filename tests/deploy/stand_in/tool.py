#!/usr/bin/env -S python3 -IS
"""Stand-ins for the tools of a BOINC server, over SQLite. The name that this is run by picks one.

They refuse what the tools of servers 1.4.7 and 1.6.2 refuse. A file in the project's root makes one
misbehave: `database_down`, `kill_before_N` and `kill_after_N` (the Nth call of any tool from then on
kills its caller), and `calls_left` (`create_work` fails once it holds 0).
"""

import os
import sqlite3
import sys

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(sys.argv[0])))
ID = "id INTEGER PRIMARY KEY AUTOINCREMENT"
SCHEMA = f"""
CREATE TABLE app ({ID}, name UNIQUE, min_version DEFAULT 0, deprecated DEFAULT 0, locality_scheduling);
CREATE TABLE platform ({ID}, name UNIQUE);
CREATE TABLE app_version ({ID}, appid, version_num, platformid, plan_class, deprecated DEFAULT 0,
    UNIQUE (appid, version_num, platformid, plan_class));
CREATE TABLE batch ({ID}, user_id, create_time, njobs, state DEFAULT 0, name, app_id, description,
    fraction_done, completion_time);
CREATE TABLE workunit ({ID}, name TEXT UNIQUE COLLATE NOCASE, appid, batch, assimilate_state DEFAULT 0,
    error_mask DEFAULT 0, canonical_resultid DEFAULT 0, transition_time, call);
CREATE INDEX wu_assim ON workunit (appid, assimilate_state);
CREATE TABLE result ({ID}, workunitid INTEGER, server_state);
CREATE INDEX res_wuid ON result (workunitid);
"""


def here(name):
    return os.path.join(ROOT, name)


def text(name):
    with open(here(name), encoding="latin-1") as file:
        return file.read()


def values(xml, tag):
    return [part.split(f"</{tag}>")[0] for part in xml.split(f"<{tag}>")[1:]]


def connect():
    if os.path.exists(here("database_down")):
        sys.exit("ERROR 2002 (HY000): Can't connect to local server through socket")
    is_new = not os.path.exists(here("database"))
    database = sqlite3.connect(here("database"), timeout=60)
    database.execute("PRAGMA synchronous = OFF")
    if is_new:
        database.executescript(SCHEMA)
    return database


def mariadb(database, *words):
    options = dict(word[2:].split("=", 1) for word in words if "=" in word)
    if (options.get("user"), os.environ.get("MYSQL_PWD")) != ("pf", "a&b c"):
        sys.exit("ERROR 1045 (28000): Access denied")
    for row in database.execute(options["execute"]):
        print("\t".join(map(str, row)))


def xadd(database):
    project = text("project.xml")
    for entry in values(project, "platform"):
        database.execute("INSERT OR IGNORE INTO platform (name) VALUES (?)", values(entry, "name"))
    for entry in values(project, "app"):
        name, least = values(entry, "name"), values(entry, "min_version") or [0]
        database.execute("UPDATE app SET min_version = ? WHERE name = ?", [int(least[0]), *name])
        database.execute("INSERT OR IGNORE INTO app (name) VALUES (?)", name)


def update_versions(database, _noconfirm):
    """Like the real one, it exits with 0 when it fails."""
    for folder, _, files in os.walk("apps"):
        if "version.xml" not in files:
            continue
        _, app, version, kind = folder.split("/")
        if not os.path.exists("keys/code_sign_private") and not any(".sig" in f for f in files):
            return print("Error: no .sig file, and no code signing private key")
        platform, plan_class = kind.split("__")
        database.execute(
            "INSERT OR IGNORE INTO app_version (appid, version_num, platformid, plan_class) "
            "SELECT a.id, ?, p.id, ? FROM app a, platform p WHERE a.name = ? AND p.name = ?",
            [int(version.replace(".", "")), plan_class, app, platform],
        )


def check_staged(name):
    import hashlib

    number = int(hashlib.md5(name.encode()).hexdigest()[1:8], 16) % 1024
    path = f"download/{number:x}/{name}"
    if not os.path.isfile(path):
        sys.exit(f"process_input_template: {name} is not staged")
    if os.path.exists(path + ".md5") and not text(path + ".md5").endswith("\n"):
        sys.exit(f"bad MD5 cache file {path}.md5; remove it and stage file again")
    with open(path + ".md5", "w") as file:
        file.write("checksum\n")
    return path


def create_work(database, *words):
    """A second work unit of the same name fails the whole call."""
    if os.path.exists("calls_left"):
        left = int(text("calls_left"))
        if left == 0:
            sys.exit("create_work: error opening database")
        with open("calls_left", "w") as file:
            file.write(str(left - 1))
    *pairs, last = words
    options = dict(zip(pairs[::2], pairs[1::2], strict=True))
    assert last == "--stdin" and len(options["--result_template"]) < 64
    assert text(options["--result_template"]) and text(options["--wu_template"])
    for line in sys.stdin:
        flag, name, *files = line.split()
        assert flag == "--wu_name"
        call = " ".join([*pairs, flag, name, *map(check_staged, files)])
        database.execute(
            "INSERT INTO workunit (name, appid, batch, call) SELECT ?, id, ?, ? FROM app WHERE name = ?",
            [name, int(options["--batch"]), call, options["--appname"]],
        )


def kill_caller_if_due(when):
    for name in os.listdir(ROOT):
        if name.startswith(f"kill_{when}_"):
            left = int(name.rsplit("_", 1)[1]) - 1
            if left > 0:
                os.rename(here(name), here(f"kill_{when}_{left}"))
                return False
            os.remove(here(name))
            os.kill(os.getppid(), 9)
            return True
    return False


if not kill_caller_if_due("before"):
    with connect() as connection:
        globals()[os.path.basename(sys.argv[0])](connection, *sys.argv[1:])
    kill_caller_if_due("after")
