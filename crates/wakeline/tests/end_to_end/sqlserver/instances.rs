use wakeline_sqlserver::Capture::Cdc;
use wakeline_testkit::SourceRig;
use wakeline_testkit::conformance::RECOPIED;
use wakeline_testkit::sqlserver::Server;

use super::{ITEMS, Trial, connect, trial_in};

/// Set up by the pipeline's own script, so that its instance is its own.
fn own_trial(server: &std::sync::Arc<Server>) -> Trial {
    let trial = trial_in(server.bare_database(Cdc));
    trial.source.sql(ITEMS);
    trial.run(&["setup", "db", "--apply", "--admin-url", &server.url()]).expect(0, &[]);
    trial.sync();
    trial
}

fn instances(trial: &Trial) -> Vec<String> {
    let names = trial.source.sql("SELECT capture_instance FROM cdc.change_tables ORDER BY create_date");
    names
        .split_terminator(';')
        .map(|name| if name.starts_with("wakeline_") { "ours".into() } else { name.to_owned() })
        .collect()
}

fn add_foreign(trial: &Trial, name: &str) {
    trial.source.sql(&format!(
        "EXEC sys.sp_cdc_enable_table N'dbo', N'items', @role_name = NULL, @capture_instance = N'{name}'"
    ));
}

fn add_column(trial: &Trial, name: &str) {
    trial
        .source
        .sql(&format!("ALTER TABLE items ADD {name} int\nGO\nUPDATE items SET {name} = id * 7, note = '{name}'"));
}

/// An instance goes once a commit has passed its successor's start.
fn drain(trial: &Trial) {
    trial.source.sql("UPDATE items SET note = 'drained'");
    trial.sync().without(RECOPIED);
}

#[test]
fn a_new_column_moves_the_table_to_a_new_instance() {
    let trial = own_trial(&Server::any());
    for column in ["a", "b"] {
        add_column(&trial, column);
        trial.sync().expect(0, &["added capture instance"]);
        drain(&trial);
        assert_eq!(instances(&trial), ["ours"]);
    }
    add_foreign(&trial, "theirs");
    trial.run(&["teardown", "--yes"]).expect(0, &["removed capture instance wakeline_"]);
    assert_eq!(instances(&trial), ["theirs"]);
}

#[test]
fn the_move_survives_a_crash_at_each_step() {
    let trial = own_trial(&Server::stand_in(&[]));
    let steps = ["EXEC dbo.wakeline_add", "IS NOT NULL$", "\\] t WHERE 1 = 1", "EXEC dbo.wakeline_drop"];
    for (step, number) in steps.into_iter().zip(0..) {
        // The step waits for this, and is taken when the program is dead.
        trial.source.before(step, "CREATE TABLE master.dbo.reached (n int); WAITFOR DELAY '00:00:01'");
        add_column(&trial, &format!("c{number}"));
        let running = trial.start();
        wakeline_testkit::wait_until(step, || {
            trial.source.sql("UPDATE items SET note = 'meanwhile' WHERE id = 1; SELECT COUNT(*) FROM master.sys.tables WHERE name = N'reached'") == "1"
        });
        running.kill();
        trial
            .source
            .sql("WAITFOR DELAY '00:00:01'; DROP TABLE master.dbo.reached; UPDATE items SET note = 'while down'");
        trial.sync().without("no longer has");
        drain(&trial);
        assert_eq!(instances(&trial), ["ours"], "after {step:?}");
    }
}

#[test]
fn another_programs_instance_stays_and_bridges_the_gap() {
    let trial = own_trial(&Server::stand_in(&[]));
    add_foreign(&trial, "theirs");
    drain(&trial);
    assert_eq!(instances(&trial), ["theirs"]);
    add_column(&trial, "a");
    trial.sync();
    // The change to `a` is in our instance alone, and a crash comes between dropping that and adding the next.
    trial.source.sql("UPDATE items SET a = 0; ALTER TABLE items ADD b int");
    trial.source.before("EXEC dbo.wakeline_add", "KILL");
    trial.run(&["run", "--once"]).expect(1, &[]);
    assert_eq!(instances(&trial), ["theirs"]);
    trial.sync().expect(0, &["no capture instance had all of its columns"]);
    assert_eq!(instances(&trial), ["theirs", "ours"]);
}

#[test]
fn with_both_instances_taken_the_other_columns_go_on() {
    let trial = own_trial(&Server::any());
    add_foreign(&trial, "first");
    drain(&trial);
    add_foreign(&trial, "second");
    add_column(&trial, "a");
    trial.run(&["run", "--once"]).expect(0, &["column a is left out", "first and second, belong to others"]);
    trial.run(&["check"]).expect(0, &["sp_cdc_disable_table"]);
    trial.run(&["show", "items", "--json"]).expect(0, &["\"note\": \"a\""]).without("\"a\":");
    trial.source.sql("EXEC sys.sp_cdc_disable_table N'dbo', N'items', N'first'");
    trial.sync().without("no longer has");
    assert_eq!(instances(&trial), ["second", "ours"]);
}

#[test]
fn the_wrappers_touch_nothing_of_others() {
    let trial = own_trial(&Server::any());
    add_foreign(&trial, "theirs");
    trial.source.sql("CREATE TABLE secret (id int PRIMARY KEY)");
    let mut reader = connect(&trial.source.url(), &trial.source.name);
    assert_eq!(reader.query("SELECT IS_MEMBER('db_owner')").unwrap()[0].0, [Some("0".into())]);
    let secret = trial.source.sql("SELECT OBJECT_ID(N'secret')");
    for (statement, refusal) in [
        ("EXEC dbo.wakeline_drop_capture_instance N'theirs'".into(), "not a name of Wakeline's"),
        (format!("EXEC dbo.wakeline_add_capture_instance {secret}, N'wakeline_x', NULL"), "not captured"),
    ] {
        assert!(reader.query(&statement).unwrap_err().cause.contains(refusal));
    }
    assert_eq!(instances(&trial), ["ours", "theirs"]);
}

#[test]
fn a_column_that_the_instance_was_made_without_stays_out() {
    let trial = own_trial(&Server::any());
    trial.source.run_script(
        "CREATE TABLE people (id int PRIMARY KEY, ssn varchar(9)); INSERT INTO people VALUES (1, 'secret');
         EXEC sys.sp_cdc_enable_table N'dbo', N'people', @role_name = NULL, @captured_column_list = N'id'",
    );
    trial.run(&["run", "--once"]).expect(0, &["column ssn is left out"]).without("added capture instance");
    trial.source.sql("ALTER TABLE people ADD ssn_known bit NOT NULL DEFAULT 1");
    trial.run(&["run", "--once"]).expect(0, &["added capture instance"]);
    trial.run(&["show", "people", "--json"]).expect(0, &["\"ssn_known\": true"]).without("secret");
    assert_eq!(trial.source.sql("SELECT COUNT(*) FROM cdc.captured_columns WHERE column_name = N'ssn'"), "0");
}
