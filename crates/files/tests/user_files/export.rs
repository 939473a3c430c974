use creditfleet_config::{Config, FileFormat as Format, Writing};
use creditfleet_files::export::ResultWriter;
use creditfleet_model::Credits;
use creditfleet_model::result::{Status, TaskResult};
use creditfleet_model::task::Priority;

pub fn result(payload: &str, body: &[u8]) -> TaskResult {
    TaskResult {
        id: "a".into(),
        job: String::new(),
        endpoint: "search".into(),
        priority: Priority::P1,
        status: Status::Succeeded,
        reason: None,
        detail: None,
        attempts: 1,
        http_status: Some(200),
        credits_charged: None,
        credits_total: Credits::ZERO,
        credits_unknown: Credits::from_micros(30),
        request_id: None,
        finished_at: jiff::Timestamp::UNIX_EPOCH,
        payload: payload.into(),
        tags: Some(r#"{"client":"Acme"}"#.into()),
        body: Some(body.to_vec().into()),
        ..TaskResult::default()
    }
}

fn writer<'a>(
    out: &'a mut Vec<u8>,
    format: Format,
    rows: Option<&str>,
) -> std::io::Result<ResultWriter<&'a mut Vec<u8>>> {
    ResultWriter::new(
        out,
        &Writing { format, rows: rows.map(Into::into), ..Writing::default() },
        &Config::parse("").unwrap(),
    )
}

fn export(format: Format, rows: Option<&str>, results: &[TaskResult]) -> String {
    let mut out = Vec::new();
    let mut writer = writer(&mut out, format, rows).unwrap();
    results.iter().for_each(|result| writer.write(result).unwrap());
    writer.finish().unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn json_lines_keep_every_digit_on_one_line() {
    let line =
        export(Format::JsonLines, None, &[result("{oops", b"{\r\n  \"n\":12345678901234567890123.10\n}\n")]);
    let expected = concat!(
        r#"{"id":"a","endpoint":"search","priority":1,"status":"succeeded","attempts":1,"http_status":200,"#,
        r#""credits_total":0,"credits_unknown":0.00003,"finished_at":"1970-01-01T00:00:00Z","payload":"{oops","#,
        r#""tags":{"client":"Acme"},"body":{"n":12345678901234567890123.10}}"#,
        "\n"
    );
    assert_eq!(line, expected);
}

#[test]
fn a_body_that_is_not_json_is_text_or_base64() {
    assert!(export(Format::JsonLines, None, &[result("{}", b"<p>\n")]).ends_with("\"body\":\"<p>\\n\"}\n"));
    assert!(
        export(Format::JsonLines, None, &[result("{}", b"\x89PNG")])
            .ends_with("\"body_base64\":\"iVBORw==\"}\n")
    );
}

#[test]
fn each_element_gets_a_row_and_no_cell_is_a_formula() {
    let body = br#"{"organic":[{"title":"=1+1","move":-2},{"id":9,"move":"-2","@type":[1, 2]}]}"#;
    let failed =
        TaskResult { status: Status::Failed, body: None, ..result(r#"{"q":"b","status":"x"}"#, b"") };
    let sheet = export(Format::Csv, Some("/organic"), &[result(r#"{"q":"+tea"}"#, body), failed]);
    let expected = [
        "\u{feff}id,job,endpoint,status,reason,detail,finished_at,q,payload.status,tag.client,row,title,move,item.id,'@type",
        "a,,search,succeeded,,,1970-01-01T00:00:00Z,'+tea,,Acme,1,'=1+1,-2,,",
        "a,,search,succeeded,,,1970-01-01T00:00:00Z,'+tea,,Acme,2,,'-2,9,\"[1, 2]\"",
        "a,,search,failed,,,1970-01-01T00:00:00Z,b,x,Acme,,,,,\r\n",
    ];
    assert_eq!(sheet, expected.join("\r\n"));
}

#[test]
fn a_pointer_to_one_object_gives_one_row() {
    let line = export(Format::JsonLines, Some("/a/1/b~1c"), &[result("{}", br#"{"a":[0,{"b/c":{"x":1}}]}"#)]);
    assert!(line.ends_with("\"row\":1,\"item\":{\"x\":1}}\n"), "{line}");
    assert!(writer(&mut Vec::new(), Format::Csv, Some("organic")).is_err());
}

#[test]
fn a_value_too_long_for_a_cell_goes_on_in_the_next_column() {
    let body = "€".repeat(20_000);
    let sheet = export(Format::Csv, None, &[result("{}", body.as_bytes())]);
    let (header, row) = sheet.trim_end().split_once("\r\n").unwrap();
    assert!(header.ends_with(",body,body.2"), "{header}");
    assert_eq!(row.split_once("Acme,").unwrap().1.replace(',', ""), body);
}
