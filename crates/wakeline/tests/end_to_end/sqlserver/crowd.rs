//! Many tables, of which few change.

use std::sync::Arc;
use std::time::Duration;

use wakeline_core::{ChangeStream, Position, Selection, Source, SourceTable, TableName};
use wakeline_sqlserver::Capture::{self, Cdc, ChangeTracking};
use wakeline_testkit::conformance::RECOPIED;
use wakeline_testkit::sqlserver::{Database, Sent, Server};
use wakeline_testkit::{SourceRig, wait_until};

use super::{MODES, staged_trial};

fn tables(count: usize) -> String {
    (0..count)
        .map(|n| format!("CREATE TABLE t{n} (id int PRIMARY KEY, n int); INSERT INTO t{n} VALUES (1, 0);"))
        .collect()
}

/// A connector whose stream has caught up, used as the engine uses it.
struct Crowd {
    stream: Box<dyn ChangeStream>,
    source: Arc<dyn Source>,
    tables: Vec<Arc<SourceTable>>,
    database: Database,
}

impl Crowd {
    fn new(capture: Capture, count: usize) -> Self {
        let database = Server::stand_in(&[]).database(capture);
        database.run_script(&tables(count));
        database.sql("UPDATE t0 SET n = 1");
        let source = database.connector();
        let now = source.current_position().unwrap();
        let tables: Vec<_> = source.capture(&Selection::default()).unwrap().into_iter().map(Arc::new).collect();
        let mut crowd = Self { stream: source.stream(&tables, now).unwrap(), source, tables, database };
        crowd.read_to(now);
        crowd
    }

    fn read_to(&mut self, position: Position) {
        wait_until("every table gets there", || {
            self.stream.read(Duration::from_millis(20)).unwrap();
            self.tables.iter().all(|table| self.stream.reached_by(table) >= position)
        });
    }

    /// Changes one table, and waits until the others have passed that change too.
    fn change(&mut self, name: &str) {
        self.database.sql(&format!("UPDATE {name} SET n = n + 1"));
        let table = self.tables.iter().find(|table| table.name == TableName::new("dbo", name)).unwrap();
        let (mut taken, mut passed) = (Vec::new(), Position(0));
        wait_until("the change arrives", || {
            passed = self.stream.reached_by(table);
            self.stream.read(Duration::from_millis(20)).unwrap();
            taken = self.stream.take().unwrap();
            !taken.is_empty()
        });
        let [(changed, changes)] = &taken[..] else { panic!("{} batches", taken.len()) };
        let position = changes.transaction(0).position;
        assert_eq!(*changed, table.name);
        assert!(passed <= position, "the table passed its change before that was delivered");
        self.read_to(Position(position.0 + 1));
    }

    fn sent_during(&mut self, work: impl FnOnce(&mut Self)) -> Vec<Sent> {
        let before = self.database.server.sent().len();
        work(self);
        self.database.server.sent().split_off(before)
    }

    fn survey(&self) -> Vec<SourceTable> {
        self.source.capture(&Selection::default()).unwrap()
    }

    #[track_caller]
    fn assert_survey_is_true(&self, after: &str) {
        let brief = |tables: Vec<SourceTable>| {
            let brief = |table: SourceTable| (table.name, table.described, table.problem.map(|problem| problem.cause));
            tables.into_iter().map(brief).collect::<Vec<_>>()
        };
        assert!(brief(self.survey()) == brief(self.source.describe(&Selection::default()).unwrap()), "{after}");
    }
}

/// The clock's statement begins each poll.
fn polls(sent: &[Sent]) -> impl Iterator<Item = &[Sent]> {
    sent.split(|sent| {
        sent.text.contains("DECLARE @") && !sent.text.contains("@pin") && !sent.text.contains("sys.tables")
    })
}

/// Statements, tables opened and rows returned.
fn cost(sent: &[Sent]) -> [usize; 3] {
    [sent.len(), sent.iter().map(|sent| sent.tables).sum(), sent.iter().map(|sent| sent.rows).sum()]
}

#[test]
fn a_poll_and_a_survey_cost_the_same_however_many_tables_are_idle() {
    for capture in MODES {
        let [few, many] = [50, 200].map(|count| {
            let mut crowd = Crowd::new(capture, count);
            let polled = crowd.sent_during(|crowd| crowd.change("t7"));
            let dearest_poll = polls(&polled).map(cost).fold([0; 3], |a, b| [0, 1, 2].map(|at| a[at].max(b[at])));
            let mut surveyed = crowd.sent_during(|crowd| assert_eq!(crowd.survey().len(), count));
            // The stream goes on reading the clock meanwhile.
            surveyed = polls(&surveyed).flatten().cloned().collect();
            (dearest_poll, cost(&surveyed))
        });
        assert_eq!(few, many, "{capture:?}");
    }
}

#[test]
fn a_survey_sees_what_is_done_to_quiet_tables() {
    let policy =
        "CREATE FUNCTION dbo.mine(@id int) RETURNS TABLE WITH SCHEMABINDING AS RETURN SELECT 1 AS yes WHERE @id = 1
                  GO
                  CREATE SECURITY POLICY dbo.hiding ADD FILTER PREDICATE dbo.mine(id) ON dbo.t8";
    let common = ["ALTER TABLE t1 DROP COLUMN n", "EXEC sp_rename N't2', N'renamed'", "DROP TABLE t3", policy];
    for (capture, own) in [
        (Cdc, ["EXEC sys.sp_cdc_disable_table N'dbo', N't4', N'all'", "ALTER TABLE t5 ALTER COLUMN n bigint"]),
        (ChangeTracking, ["ALTER TABLE t4 DISABLE CHANGE_TRACKING", "TRUNCATE TABLE t5"]),
    ] {
        let crowd = Crowd::new(capture, 110);
        for script in common.into_iter().chain(own).chain(["CREATE TABLE newcomer (id int PRIMARY KEY)"]) {
            crowd.database.sql(script);
            crowd.assert_survey_is_true(script);
        }
    }
}

#[test]
fn what_leaves_no_date_is_seen_after_a_change_a_position_or_a_round() {
    let mut crowd = Crowd::new(Cdc, 110);
    let deny = |crowd: &Crowd, table: &str| {
        crowd.database.sql(&format!("DENY SELECT ON {table} TO reader_{}", crowd.database.name));
    };
    deny(&crowd, "t1");
    crowd.change("t1");
    crowd.assert_survey_is_true("a change");

    deny(&crowd, "t60");
    crowd.source.current_position().unwrap();
    crowd.assert_survey_is_true("a position");

    deny(&crowd, "t30");
    (0..110 / 25).for_each(|_| drop(crowd.survey()));
    crowd.assert_survey_is_true("a round");
}

#[test]
fn quiet_tables_keep_up_beside_a_busy_one() {
    for capture in MODES {
        let trial = staged_trial(capture, &tables(55));
        trial.sync();
        let running = trial.start();
        let busy = "UPDATE t0 SET n = n + 1\nGO\n";
        let rare = ["INSERT INTO t30 VALUES (2, 2)", "DELETE FROM t54", "ALTER TABLE t41 ADD m int NOT NULL DEFAULT 7"];
        rare.iter().for_each(|script| drop(trial.source.sql(&format!("{busy}{script}\nGO\n{busy}"))));
        trial.wait_until_equal();
        running.stop().without(&format!("t30: {RECOPIED}")).without(&format!("t54: {RECOPIED}"));
    }
}
