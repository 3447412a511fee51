//! The settings file: its mistakes, its encodings, and what it selects.

use wakeline_testkit::{DestinationRig, SourceRig};

use crate::{ITEMS, on_every_version, trial};

#[test]
fn a_wrong_setting_gets_its_line_and_cause() {
    let trial = trial("");
    for (rest, message) in [
        ("tabels = []", "wakeline.toml:10: unknown key `tabels`"),
        ("on_unfit_value = 'drop'", "keep_raw"),
        ("tables = ['${WAKELINE_ABSENT}']", "WAKELINE_ABSENT is not set"),
        ("[runtime]\nmemory = '1MiB'", "at least 128MiB"),
        ("[runtime]\nlisten = 'everywhere'", "expected an address"),
        ("[pipelines.other]\nsource = 'nope'\ndestination = 'out'", "no source named \"nope\""),
        ("outputs = []", "toml:10: `outputs` needs at least one of"),
        ("outputs = ['log']", "toml:10: expected one of `current`, `journal`, `history`"),
        ("journal_retention = '30d'", "toml:10: `journal_retention` is set, but there is no journal"),
        ("schedule = '0 3 * * *'", "toml:10: `schedule` and `commit_interval` are both set"),
        ("timezone = 'Mars/Olympus'", "toml:10: unknown time zone"),
        ("conventions = 'openflow'", "toml:10: the \"openflow\" conventions need a Snowflake destination"),
        ("conventions = 'hunter2'", "toml:10: expected one of `wakeline`, `olake`, `openflow`"),
        ("table_regex = 'hunter2('", "toml:10: not a regular expression: unclosed group"),
        ("database = ''", "toml:10: expected a string that is not empty"),
        ("mask_key = ['hunter2']", "toml:10: expected a string"),
        ("column_filter = 'absent.json'", "toml:10: cannot read absent.json"),
        ("[pipelines.test.table.t]\nmasks = { a = 'hash' }", "toml:10: section \"t\" has a hash mask, but"),
        ("[pipelines.test.table.t]\nmasks = { a = 'hunter2' }", "toml:11: expected one of `null`, `hash`, `constant`"),
        ("[pipelines.test.table.t]\nmask = {}", "toml:11: unknown key `mask`"),
        ("[pipelines.test.table.t]\nkey = []", "toml:11: `key` needs at least one column"),
        ("[pipelines.test.table.t]\ntypes = { a = 'decimal(40,2)' }", "toml:11: expected a type"),
        ("[pipelines.test.table.t]\nwhere = \"f(a) = 'hunter2'\"", "toml:11: `where` can only compare"),
        ("[defaults]\ncomit_interval = '1s'", "toml:11: unknown key `comit_interval`"),
        (
            "[defaults]\nschedule = '0 0 30 2 *'\nsource = 'db'\ndestination = 'out'\n[pipelines.b]",
            "toml:11: the schedule never",
        ),
        ("[pipelines.b]\nsource = 'db'", "toml:10: missing key `destination`"),
    ] {
        trial.configure(rest);
        trial.run(&["run", "--once"]).expect(2, &[message, "fix: "]).without("hunter2");
    }
}

#[test]
fn pipelines_that_collide_are_refused_even_if_only_one_is_to_run() {
    let trial = trial(ITEMS);
    let second =
        format!("[sources.again]\n{}\n[pipelines.b]\nsource = 'again'\ndestination = 'out'", trial.source.settings());
    for (rest, message) in [
        (format!("slot = 'one'\n{second}\nslot = 'one'\nnamespace = 'b'"), "pipelines b and test name the same slot"),
        (format!("{second}\ntables = ['public.it*']"), "the same destination table, such as public.it"),
    ] {
        trial.configure(&rest);
        trial.run(&["run", "--once", "--pipeline", "test"]).expect(2, &[message]);
    }
    assert_eq!(trial.source.sql("SELECT count(*) FROM pg_publication"), "0");
    assert!(!trial.destination.warehouse.exists());
}

#[test]
fn files_are_read_as_people_save_them() {
    let trial = trial("");
    let write = |file: &str, bytes: &[u8]| std::fs::write(trial.folder().join(file), bytes).unwrap();
    trial.configure("column_filter = '列.json' # größe\n[pipelines.test.table.'注文']\nwhere = '''\n国 = '日本'\n'''");
    let settings = std::fs::read_to_string(trial.folder().join("wakeline.toml")).unwrap();
    write("wakeline.toml", format!("\u{feff}{}", settings.replace('\n', "\r\n")).as_bytes());
    write("列.json", "\u{feff}[\r\n{\"table\": \"注文\", \"excluded\": [\"größe\"]}\r\n]\r\n".as_bytes());
    trial.run(&["setup", "out"]).expect(0, &[]);

    write("列.json", b"[\r\n{\"table\": \"gr\xf6\xdfe\"}]");
    trial.run(&["setup", "out"]).expect(2, &["列.json:2: the text is not UTF-8"]);
    write("列.json", b"[\r\n\r\n{\"table\": \"t\"}]");
    trial.run(&["setup", "out"]).expect(2, &["列.json:3: an entry has none of"]);
    write("wakeline.toml", b"\xff\xfe[\0");
    trial.run(&["setup", "out"]).expect(2, &["wakeline.toml:1: the text is not UTF-8"]);
}

#[test]
fn setup_publishes_the_tables_that_a_regex_selects() {
    let names = ["log_1", "LOG_22", "log_3", "log_x", "log_1_old", "größe_a", "a.b", "a-b", "named", "other"];
    let tables: String = names.map(|name| format!("CREATE TABLE \"{name}\" (id int PRIMARY KEY);")).concat();
    for trial in on_every_version(&tables) {
        let published = || trial.source.sql("SELECT tablename FROM pg_publication_tables ORDER BY 1");
        trial.configure(concat!(
            r"table_regex = '^public\.((?i)log_\d{1,300}|\p{L}+_\w|(?<n>a)\.\b.)$'",
            "\ntables = ['named']\nexclude_tables = ['log_3']"
        ));
        trial.source.run_script(&trial.run(&["setup", "db"]).expect(0, &[]).stdout);
        assert_eq!(published(), "LOG_22;a.b;größe_a;log_1;log_x;named");
        trial.run(&["run", "--once"]).expect(0, &[]);
        assert_eq!(published(), "LOG_22;a.b;größe_a;log_1;log_x;named");
    }
}

#[test]
fn a_tenant_needs_only_its_database() {
    let trial = trial(ITEMS);
    let tenant = trial.source.server.database();
    tenant.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2), (3)");
    let name = tenant.sql("SELECT current_database()");
    trial.configure(&format!(
        "namespace = '{{schema}}'\n[defaults]\nsource = 'db'\ndestination = 'out'\nnamespace = '{{database}}'\n\
         [pipelines.tenant]\ndatabase = '{name}'"
    ));
    trial.source.run_script(&trial.run(&["setup", "db"]).expect(0, &[]).stdout);
    for database in [&trial.source, &tenant] {
        assert_eq!(database.sql("SELECT tablename FROM pg_publication_tables"), "items");
    }
    trial.sync();
    assert_eq!(trial.destination.read("duckdb", &name)["items"].rows.len(), 3);
}
