use serde_json::{Value, json};

use super::*;

fn pairs(options: Value) -> Value {
    options.as_object().unwrap().iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

fn entity(name: &str, options: Value) -> Value {
    json!({"name": name, "properties": {"schema": [], "dslConnectorProperties": pairs(options)}})
}

fn connection(name: &str, kind: &str, options: Value) -> Value {
    json!({
        "linkedService": {"referenceName": name, "type": "LinkedServiceReference"}, "linkedServiceType": kind,
        "type": "linkedservicetype", "isInlineDataset": true, "commonDslConnectorProperties": pairs(options),
    })
}

fn direct(target: &str, source: &str) -> Value {
    json!({"name": target, "type": "Direct", "functionName": "", "attributeReference": {"name": source}})
}

/// Each mapping is a table in `dbo` of the service `Shop`, its target entity, and its attribute mappings.
fn capture(target: Value, mappings: &[(&str, Value, Value)]) -> Value {
    let source = |(table, ..): &(&str, _, _)| {
        entity(&format!("dbo.{table}"), json!({"schemaName": "dbo", "tableName": table, "enableNativeCdc": true}))
    };
    let mapping = |(table, target, attributes): &(&str, Value, Value)| {
        json!({
            "sourceEntityName": format!("dbo.{table}"), "targetEntityName": target["name"],
            "sourceConnectionReference": {"connectionName": "Shop", "type": "linkedservicetype"},
            "attributeMappingInfo": {"attributeMappings": attributes},
        })
    };
    json!({"name": "Orders CDC", "properties": {
        "SourceConnectionsInfo": [{
            "SourceEntities": Vec::from_iter(mappings.iter().map(source)),
            "Connection": connection("Shop", "AzureSqlDatabase", json!({"format": "table", "skipInitialLoad": true})),
        }],
        "TargetConnectionsInfo": [{
            "TargetEntities": Vec::from_iter(mappings.iter().map(|(_, target, _)| target)), "Connection": target,
            "DataMapperMappings": Vec::from_iter(mappings.iter().map(mapping)), "Relationships": [],
        }],
        "Policy": {"mode": "Microbatch", "recurrence": {"frequency": "Minute", "interval": 15.0}},
        "allowVNetOverride": false, "status": "Running",
    }})
}

fn service(name: &str, kind: &str, properties: Value) -> Value {
    json!({"name": name, "properties": {"annotations": [], "type": kind, "typeProperties": properties}})
}

fn shop() -> Value {
    let text = "Data Source=tcp:shop.example,1433;Initial Catalog=shop;User ID=adf;Password='hunter2;x';Encrypt=True";
    service("Shop", "AzureSqlDatabase", json!({"connectionString": text}))
}

fn into_sql(mappings: &[(&str, Value, Value)]) -> Value {
    capture(
        connection("DW", "AzureSqlMI", json!({"upsertable": true, "updateable": false, "deletable": false})),
        mappings,
    )
}

fn one_table() -> Value {
    into_sql(&[("orders", entity("dbo.orders", json!({})), json!([]))])
}

fn repository() -> [(&'static str, Value); 3] {
    let derived = json!({"name": "Upper", "type": "Derived", "expression": "concat(note, 'hunter2')"});
    let facts = entity("x", json!({"schemaName": "sales", "tableName": "Facts ${X}", "keys": ["Number"]}));
    let capture = into_sql(&[
        (
            "orders",
            facts,
            json!([direct("Number", "id"), direct("Amount", "total"), direct("Again", "total"), derived]),
        ),
        ("a*", entity("dbo.copy", json!({"later": 1})), json!([])),
        ("sums", entity("dbo.sums", json!({})), json!([{"name": "n", "type": "Aggregate"}])),
    ]);
    let login = json!({
        "server": "dw.example", "database": "dw", "encrypt": "mandatory", "trustServerCertificate": false,
        "authenticationType": "SQL", "userName": "loader", "encryptedCredential": "hunter2",
    });
    [
        ("adfcdc/orders.json", capture),
        ("linkedService/Shop.json", shop()),
        ("linkedService/DW.json", service("DW", "AzureSqlMI", login)),
    ]
}

#[test]
fn sql_targets_are_fed_as_existing_tables() {
    let files = repository();
    let outcome = import(Tool::Adf, &files);
    let source = "url = 'sqlserver://adf@shop.example:1433/shop?Encrypt=True'\npassword = '${SHOP_PASSWORD}'";
    outcome.assert_section("sources.shop", source);
    outcome.assert_section(
        "destinations.dw",
        "type = 'sqlserver'\npassword = '${DW_PASSWORD}'
         url = 'sqlserver://loader@dw.example/dw?encrypt=mandatory&trustServerCertificate=false'
         tables.'dbo.a*'.into = 'dbo.copy'
         tables.'dbo.orders' = { into = 'sales.Facts $${X}', columns = { id = 'Number', total = 'Amount' } }",
    );
    outcome.assert_section(
        "pipelines.orders_cdc",
        r"source = 'shop'
          destination = 'dw'
          commit_interval = '15m'
          tables = ['dbo.orders']
          table_regex = 'dbo\.a\*'
          column_filter = 'w.orders_cdc.columns.json'
          table.'dbo.orders'.key = ['id']",
    );
    assert_eq!(outcome.landing("dbo", "orders", &["id", "total", "note"]), ["id", "total"]);
    assert_eq!(outcome.left(), ["Again", "Upper", "dbo.sums", "deletable", "later", "skipInitialLoad"]);
    assert_eq!(try_import(Tool::Adf, &files, &["adfcdc/orders.json"]).unwrap().settings, outcome.settings);
}

#[test]
fn keys_are_read_in_the_apis_case_too() {
    let text = ["Source", "Target", "Connection\"", "DataMapper", "Policy"]
        .iter()
        .fold(one_table().to_string(), |text, key| {
            text.replace(&format!("\"{key}"), &format!("\"{}{}", key[..1].to_lowercase(), &key[1..]))
        });
    let listed = json!({"value": [text.parse::<Value>().unwrap()]});
    let [theirs, usual] = [listed, one_table()].map(|capture| import(Tool::Adf, &[("cdc.json", capture)]));
    assert_eq!(theirs.settings, usual.settings);
    assert_eq!(usual.variables(), ["DW_URL", "DW_PASSWORD", "SHOP_URL", "SHOP_PASSWORD"]);
}

#[test]
fn each_login_of_a_linked_service() {
    let vault = json!({"type": "AzureKeyVaultSecret", "store": {"referenceName": "kv"}, "secretName": "s"});
    let secure = json!({"type": "SecureString", "value": "hunter2"});
    let text = "Server=s;Database=@{linkedService().db}";
    for (properties, keys) in [
        (json!({"connectionString": vault}), "url = '${SHOP_URL}'\npassword = '${SHOP_PASSWORD}'"),
        (
            json!({"connectionString": "Server=@{linkedService().other}"}),
            "url = '${SHOP_URL}'\npassword = '${SHOP_PASSWORD}'",
        ),
        (json!({"connectionString": text}), "url = 'sqlserver://s/eu?authentication=ActiveDirectoryManagedIdentity'"),
        (
            json!({"connectionString": text, "servicePrincipalId": "app", "servicePrincipalKey": secure, "tenant": "t"}),
            "url = 'sqlserver://app@s/eu?authentication=ActiveDirectoryServicePrincipal'\npassword = '${SHOP_CLIENT_SECRET}'",
        ),
        (
            json!({"connectionString": {"type": "SecureString", "value": format!("{text};UID=u;PWD=hunter2")}}),
            "url = 'sqlserver://u@s/eu'\npassword = '${SHOP_PASSWORD}'",
        ),
    ] {
        let mut capture = one_table();
        let reference = &mut capture["properties"]["SourceConnectionsInfo"][0]["Connection"]["linkedService"];
        reference["parameters"] = json!({"db": "eu"});
        let (beside, service) = (capture.clone(), service("Shop", "AzureSqlDatabase", properties));
        import(Tool::Adf, &[("cdc.json", beside), ("shop.json", service.clone())]).assert_section("sources.shop", keys);
        capture["properties"]["SourceConnectionsInfo"][0]["Connection"]["linkedService"]["properties"] =
            service["properties"].clone();
        import(Tool::Adf, &[("cdc.json", capture)]).assert_section("sources.shop", keys);
    }
}

fn arm_export() -> [(&'static str, Value); 2] {
    let folder = |path: &str| {
        entity(&format!("lake/{path}"), json!({"container": "lake", "fileSystem": "lake", "folderPath": path}))
    };
    let capture = capture(
        connection("Lake", "AzureBlobFS", json!({"format": "delta", "allowSchemaDrift": true})),
        &[
            ("orders", folder("raw/shop/orders"), json!([direct("Number", "id")])),
            ("Lines", folder("raw/dbo.Lines"), json!([])),
        ],
    );
    let key = json!({"type": "SecureString", "value": "[parameters('Lake_accountKey')]"});
    let lake = service("Lake", "AzureBlobFS", json!({"url": "[parameters('Lake_url')]", "accountKey": key}));
    let shop =
        service("Shop", "AzureSqlDatabase", json!({"connectionString": "[parameters('Shop_connectionString')]"}));
    let dataset = service("Other", "DelimitedText", json!({}));
    let resource = |(kind, resource): (&str, Value)| {
        let name = format!("[concat(parameters('factoryName'), '/{}')]", resource["name"].as_str().unwrap());
        with(resource, json!({"name": name, "type": format!("Microsoft.DataFactory/factories/{kind}")}))
    };
    let resources = [("adfcdcs", capture), ("linkedServices", lake), ("linkedServices", shop), ("datasets", dataset)];
    let template = json!({"resources": resources.map(resource), "parameters": {
        "Lake_url": {"type": "string", "defaultValue": "https://acct.dfs.core.windows.net/"},
        "Lake_accountKey": {"type": "secureString"}, "Shop_connectionString": {"type": "secureString"},
    }});
    let parameters = json!({"parameters": {
        "Lake_accountKey": {"value": "hunter2"}, "Shop_connectionString": {"value": "Server=s;Database=d;User ID=u"},
    }});
    [("ARMTemplateForFactory.json", template), ("ARMTemplateParametersForFactory.json", parameters)]
}

#[test]
fn an_arm_export_gives_delta_tables_their_folders() {
    let outcome = import(Tool::Adf, &arm_export());
    assert_eq!(outcome.text("sources.shop.url"), "sqlserver://u@s/d");
    outcome.assert_section(
        "destinations.lake",
        "type = 'delta'\npath = 'abfss://lake@acct.dfs.core.windows.net/raw'\nstorage.account_key = '${LAKE_ACCOUNT_KEY}'",
    );
    let keys =
        ["namespace", "snapshot", "destination"].map(|key| outcome.text(&format!("pipelines.orders_cdc_2.{key}")));
    assert_eq!(keys, ["shop", "never", "lake"]);
    assert_eq!(outcome.left(), ["Number", "Other", "folderPath"]);
    outcome.assert_says("Wakeline names a folder after its table: lake/raw/dbo/Lines, with a hash");
}

fn into_csv(blob: Value) -> [(&'static str, Value); 2] {
    let options = json!({"format": "delimited", "columnDelimiter": ";", "columnNamesAsHeader": true, "quoteChar": "'"});
    let capture =
        capture(connection("Blob", "AzureBlobStorage", options), &[("t", entity("drop/dbo/t", json!({})), json!([]))]);
    [("cdc.json", capture), ("b.json", service("Blob", "AzureBlobStorage", blob))]
}

#[test]
fn delimited_text_becomes_csv() {
    let text =
        "DefaultEndpointsProtocol=https;AccountName=acct;AccountKey=hunter2==;EndpointSuffix=core.chinacloudapi.cn";
    let sas =
        json!({"sasUri": {"type": "SecureString", "value": "https://acct.blob.core.chinacloudapi.cn/?sig=hunter2"}});
    for (properties, login) in [
        (json!({"connectionString": text}), "account_key = '${BLOB_ACCOUNT_KEY}'"),
        (sas, "sas_token = '${BLOB_SAS_TOKEN}'"),
    ] {
        let outcome = import(Tool::Adf, &into_csv(properties));
        let keys = "type = 'files'\nformat = 'csv'\ndelimiter = ';'\ncompression = 'none'
                    path = 'abfss://drop@acct.dfs.core.chinacloudapi.cn/'";
        outcome.assert_section("destinations.blob", &format!("{keys}\nstorage.{login}"));
        assert_eq!(outcome.left(), ["quoteChar"]);
    }
}

#[test]
fn what_wakeline_cannot_read_or_write_is_named() {
    let text = one_table().to_string();
    for (usual, other, reason) in [
        ("AzureSqlDatabase", "CosmosDb", "Wakeline cannot follow changes in Shop (CosmosDb)"),
        ("AzureSqlMI", "AzureSqlDW", "Wakeline cannot write to DW (AzureSqlDW)"),
    ] {
        let message = refusal_of(Tool::Adf, &[("cdc.json", text.replace(usual, other).parse().unwrap())]);
        assert!(message.contains(reason), "{message}");
    }
    assert!(refusal_of(Tool::Adf, &[("shop.json", shop())]).contains("there is no CDC resource"));
}

#[test]
fn fuzz() {
    let [by_key, by_signature] = [
        json!({"connectionString": "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=k;EndpointSuffix=b.example"}),
        json!({"sasUri": {"type": "SecureString", "value": "https://a.blob.b.example/?sig=s"}}),
    ]
    .map(into_csv);
    let login = json!({
        "connectionString": {"type": "SecureString", "value": "Server=s;Database=@{linkedService().db};PWD=p"},
        "servicePrincipalId": "app", "servicePrincipalKey": "k", "tenant": "t",
    });
    let mut shop = service("Shop", "SqlServer", login);
    shop["properties"]["parameters"] = json!({"db": {"type": "String", "defaultValue": "eu"}});
    let with_parameters = [("cdc.json", one_table()), ("shop.json", shop)];
    fuzz::exports(Tool::Adf, &[&repository(), &arm_export(), &by_key, &by_signature, &with_parameters]);
}
