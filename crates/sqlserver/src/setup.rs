//! The script that prepares a database, and gives a login no more than Wakeline needs.

use std::fmt;

use wakeline_core::{Error, Result, Selection, Stop};

use crate::errors::SEE_SETUP;
use crate::facts::Facts;
use crate::{Capture, Connection, Options, Platform, catalog, sql};

pub(crate) const PLACEHOLDER: &str = "choose a password";

/// Enables capture on the tables that `{chosen}` holds for, and grants them. `@schema` and `@table` name each.
const EACH_TABLE: &str = "\
DECLARE @id int = -2147483648, @schema sysname, @table sysname, @name nvarchar(600), @sql nvarchar(max);
WHILE 1 = 1
BEGIN
    SET @id = (SELECT MIN(t.object_id) FROM sys.tables t JOIN sys.schemas s ON s.schema_id = t.schema_id
        WHERE t.object_id > @id AND t.is_ms_shipped = 0 AND t.is_external = 0 AND s.name <> N'cdc'
            AND t.name NOT IN (N'sysdiagrams', N'systranschemas') AND {chosen});
    IF @id IS NULL BREAK;
    SELECT @schema = OBJECT_SCHEMA_NAME(@id), @table = OBJECT_NAME(@id);
    SET @name = QUOTENAME(@schema) + N'.' + QUOTENAME(@table);
    SET @sql = N'GRANT {rights} ON ' + @name + N' TO ' + QUOTENAME({user});
    EXEC (@sql);
{enable}
END";

const ENABLE_CDC: &str =
    "    IF NOT EXISTS (SELECT 1 FROM sys.tables WHERE object_id = @id AND is_tracked_by_cdc = 1){untracked}
    BEGIN
        SET @name = CONCAT({prefix}, @id, N'_0');
        EXEC sys.sp_cdc_enable_table @source_schema = @schema, @source_name = @table, @role_name = NULL,
            @capture_instance = @name, @supports_net_changes = 0;
    END";

const IS_UNTRACKED: &str = "NOT EXISTS (SELECT 1 FROM sys.change_tracking_tables WHERE object_id = @id)";

const ENABLE_TRACKING: &str = "    SET @sql = N'ALTER TABLE ' + @name + N' ENABLE CHANGE_TRACKING';
    IF {untracked}
        AND EXISTS (SELECT 1 FROM sys.indexes WHERE object_id = @id AND is_primary_key = 1) EXEC (@sql);";

#[derive(Clone)]
pub struct SetupScript {
    pub options: Options,
    pub platform: Platform,
    pub capture: Capture,
    /// Each pipeline's tables, and what starts the names of its capture instances.
    pub pipelines: Vec<(Selection, String)>,
}

/// What a batch of statements is about.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// The login and its rights on the server. It runs in `master`.
    Login,
    /// Its user and rights in the database.
    User,
    Database,
}

struct Batch(Scope, String);

/// `[` opens a set of characters for LIKE.
fn like(pattern: &str) -> String {
    let escaped =
        pattern.replace('[', "[[]").replace('%', "[%]").replace('_', "[_]").replace('*', "%").replace('?', "_");
    let name = if pattern.contains('.') { "s.name + N'.' + t.name" } else { "t.name" };
    format!("({name}) COLLATE Latin1_General_BIN2 LIKE {}", sql::text(&escaped))
}

fn condition(selection: &Selection) -> String {
    let (included, excluded) = selection.patterns();
    let any =
        |patterns: Vec<&str>| match patterns.into_iter().map(like).collect::<Vec<_>>().join("\n                OR ") {
            none if none.is_empty() => "1 = 0".into(),
            some => some,
        };
    format!("({}) AND NOT ({})", included.map_or("1 = 1".into(), any), any(excluded))
}

/// The login's name, and how its CREATE statement ends.
pub(crate) fn principal<'a>(options: &'a Options, password: &str) -> (&'a str, String) {
    // Entra ID knows a principal by its display name, which the URL does not have.
    let external = "FROM EXTERNAL PROVIDER /* put the identity's display name in place of wakeline, throughout */";
    match options.uses_entra() {
        true => ("wakeline", external.into()),
        false => (options.user(), format!("WITH PASSWORD = N'{}'", password.replace('\'', "''"))),
    }
}

impl SetupScript {
    /// `chosen` gives the condition for each pipeline's tables.
    fn batches(&self, password: &str, chosen: &[String]) -> Vec<Batch> {
        let (is_contained, uses_cdc) =
            (self.platform == Platform::AzureDatabase, self.capture != Capture::ChangeTracking);
        let (user, identity) = principal(&self.options, password);
        let (name, text, database) = (sql::name(user), sql::text(user), sql::name(self.options.database()));
        let mut batches = Vec::new();
        let mut add = |scope: Scope, text: String| batches.push(Batch(scope, text));
        if is_contained {
            add(Scope::User, format!("IF USER_ID({text}) IS NULL CREATE USER {name} {identity};"));
        } else {
            add(Scope::Login, format!("IF SUSER_ID({text}) IS NULL CREATE LOGIN {name} {identity};"));
            if uses_cdc {
                let role = if self.platform == Platform::CloudSql { " AS CustomerDbRootRole" } else { "" };
                let why = "-- To see whether Agent runs, and to copy a table that has no key.";
                add(Scope::Login, format!("{why}\nGRANT VIEW SERVER STATE TO {name}{role};"));
            }
            add(Scope::User, format!("IF USER_ID({text}) IS NULL CREATE USER {name} FOR LOGIN {name};"));
        }
        add(
            Scope::Database,
            format!(
                "-- So that reading takes no row locks.\nALTER DATABASE {database} SET ALLOW_SNAPSHOT_ISOLATION ON;"
            ),
        );
        add(Scope::User, format!("GRANT VIEW DEFINITION, VIEW DATABASE STATE TO {name};"));
        let (rights, enable) = if uses_cdc {
            let is_off = "EXISTS (SELECT 1 FROM sys.databases WHERE name = DB_NAME() AND is_cdc_enabled = 0)";
            add(Scope::Database, format!("IF {is_off} {}", self.platform.enable_cdc(self.options.database())));
            include_str!("wrappers.sql")
                .split("\nGO\n")
                .for_each(|wrapper| add(Scope::Database, wrapper.trim_end().into()));
            let grant = |what: &str| format!("GRANT {what} TO {name};");
            let grants = [
                "SELECT ON SCHEMA::cdc",
                "EXECUTE ON dbo.wakeline_add_capture_instance",
                "EXECUTE ON dbo.wakeline_drop_capture_instance",
            ];
            add(Scope::User, grants.map(grant).join("\n"));
            match self.capture {
                Capture::Cdc => ("SELECT", ENABLE_CDC.replace("{untracked}", "")),
                _ => (
                    "SELECT, VIEW CHANGE TRACKING",
                    ENABLE_CDC.replace("{untracked}", &format!("\n        AND {IS_UNTRACKED}")),
                ),
            }
        } else {
            let on = format!(
                "ALTER DATABASE {database} SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 3 DAYS, AUTO_CLEANUP = ON);"
            );
            add(Scope::Database, format!("IF CHANGE_TRACKING_CURRENT_VERSION() IS NULL {on}"));
            ("SELECT, VIEW CHANGE TRACKING", ENABLE_TRACKING.replace("{untracked}", IS_UNTRACKED))
        };
        for ((_, prefix), chosen) in self.pipelines.iter().zip(chosen) {
            // What users wrote goes in last and by position, so that braces in it stay text.
            let template = EACH_TABLE
                .replace("{rights}", rights)
                .replace("{enable}", &enable.replace("{prefix}", &sql::text(prefix)));
            let (head, rest) = template.split_once("{chosen}").unwrap_or_default();
            add(Scope::Database, format!("{head}{chosen}{}", rest.replace("{user}", &text)));
        }
        if uses_cdc && matches!(self.platform, Platform::SelfManaged | Platform::ManagedInstance) {
            let in_msdb = format!(
                "USE msdb; IF USER_ID({text}) IS NULL CREATE USER {name} FOR LOGIN {name}; GRANT SELECT ON dbo.cdc_jobs TO {name};"
            );
            let why = "-- To see how long changes are kept.";
            add(
                Scope::Login,
                format!("{why}\nIF OBJECT_ID(N'msdb.dbo.cdc_jobs') IS NOT NULL EXEC ({});", sql::text(&in_msdb)),
            );
        }
        batches
    }

    /// Runs it as an administrator, whose URL may name any database of the server.
    pub fn apply(&self, administrator: &Options) -> Result<()> {
        let open = |database: &str| Connection::open(&administrator.with_database(database), &Stop::default());
        let mut own = open(self.options.database())?;
        if self.capture == Capture::Auto && !Facts::read(&mut own)?.edition_has_cdc() {
            return Self { capture: Capture::ChangeTracking, ..self.clone() }.apply(administrator);
        }
        let mut chosen = Vec::new();
        for (selection, _) in &self.pipelines {
            let ids = catalog::tables(&mut own, selection)?
                .iter()
                .map(|table| format!(", {}", table.object_id))
                .collect::<String>();
            chosen.push(format!("t.object_id IN (0{ids})"));
        }
        let is_same_login =
            (administrator.user(), administrator.password()) == (self.options.user(), self.options.password());
        if self.options.uses_entra() && !is_same_login {
            let remedy = "Print the script, put that name in, and run it.";
            return Err(Error::settings("the URL does not tell the display name of its Entra ID identity", remedy));
        }
        for Batch(scope, text) in self.batches(self.options.password(), &chosen) {
            // No login can be given its own rights, and one that can run this has them.
            if is_same_login && scope != Scope::Database {
                continue;
            }
            let text = if is_same_login { text.replace("\n    EXEC (@sql);\n", "\n") } else { text };
            let outcome = if scope == Scope::Login { open("master")?.query(&text) } else { own.query(&text) };
            outcome.map_err(|error| match error.remedy.as_deref() {
                Some(SEE_SETUP) => error.with_remedy("Name an administrator's login with --admin-url."),
                _ => error,
            })?;
        }
        Ok(())
    }
}

impl fmt::Display for SetupScript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "-- Run this as an administrator, with sqlcmd -x or Management Studio. It can be run again, as for new tables."
        )?;
        if self.platform == Platform::AzureDatabase {
            writeln!(f, "-- Connect to the database itself, not to master.")?;
        }
        if self.capture != Capture::ChangeTracking {
            writeln!(
                f,
                "-- Under CDC the server refuses TRUNCATE, renaming a column and changing the primary key, and values larger"
            )?;
            writeln!(f, "-- than its `max text repl size`. Its log grows while the capture job is stopped.")?;
        }
        if self.pipelines.iter().any(|(selection, _)| selection.regex().is_some()) {
            writeln!(
                f,
                "-- T-SQL cannot follow table_regex: `wakeline setup --apply` covers the tables that only it names."
            )?;
        }
        let chosen: Vec<String> = self.pipelines.iter().map(|(selection, _)| condition(selection)).collect();
        let mut current = None;
        for Batch(scope, text) in self.batches(PLACEHOLDER, &chosen) {
            let in_master = scope == Scope::Login;
            if current.replace(in_master) != Some(in_master) && self.platform != Platform::AzureDatabase {
                writeln!(f, "USE {};\nGO", sql::name(if in_master { "master" } else { self.options.database() }))?;
            }
            writeln!(f, "{text}\nGO")?;
        }
        Ok(())
    }
}
