//! `spanwise serve`, spoken to byte by byte.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::Scratch;

const PATIENCE: Duration = Duration::from_secs(120);
const PLAIN: &str = "Content-Type: text/plain\r\n";

struct Server {
    child: Child,
    address: String,
    messages: BufReader<ChildStderr>,
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Server {
    fn start(scratch: &Scratch, flags: &str) -> Self {
        Self::with_model(scratch, "model", flags)
    }

    fn with_model(scratch: &Scratch, model: &str, flags: &str) -> Self {
        let mut command = scratch.command(&format!("serve --model {model} --port 0 --threads 1 {flags}"));
        let mut child = command.env_remove("SPANWISE_TOKEN").stderr(Stdio::piped()).spawn().unwrap();
        let (mut messages, mut line) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        messages.read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on http://").expect(&line).to_owned();
        assert!(address.starts_with("127.0.0.1:"));
        Self { child, address, messages }
    }

    fn send(&self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(bytes.as_ref()).unwrap();
        stream
    }

    fn begin(&self, line: &str, headers: &str, body: impl AsRef<[u8]>) -> TcpStream {
        let length = body.as_ref().len();
        let head =
            format!("{line} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n{headers}Content-Length: {length}\r\n\r\n");
        self.send([head.as_bytes(), body.as_ref()].concat())
    }

    fn ask(&self, line: &str, headers: &str, body: impl AsRef<[u8]>) -> Answer {
        Answer::read(self.begin(line, headers, body))
    }

    fn wait_for_metric(&self, line: &str) {
        let started = Instant::now();
        while !self.ask("GET /metrics", "", "").body.lines().any(|found| found == line) {
            assert!(started.elapsed() < PATIENCE, "the metrics never said {line}");
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Keeps the lane of large requests at work until the connection is dropped, or for many seconds.
    fn occupy(&self) -> TcpStream {
        let stream = self.begin("POST /tag", PLAIN, "A b ".repeat(250_000));
        self.wait_for_metric("spanwise_documents_total 1");
        stream
    }
}

/// The text with enough spaces after it to wait behind a large request.
fn padded(text: &str) -> String {
    format!("{text}{}", " ".repeat(70_000))
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Answer {
    fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").expect("an answer");
        Self { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.to_owned() }
    }

    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    fn refuses(&self, status: u16, cause: &str) {
        let error = serde_json::from_str::<Value>(&self.body).unwrap()["error"].take();
        assert!(self.status == status && error.as_str().unwrap().contains(cause), "{} {error}", self.status);
    }
}

#[test]
fn every_form_of_request_gets_the_command_lines_answers() {
    let scratch = Scratch::with_model();
    let text = "🧬 IκB binds the CD28 promoter.\nSo does p53.";
    let records = [json!({"id": 7, "text": text}), json!({"text": ""}), json!({"words": ["The", "Myc", "gene"]})];
    let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
    let server = Server::start(&scratch, "");
    for unit in ["chars", "bytes", "utf16"] {
        let (tagged, route) =
            (scratch.pipe(&lines, &format!("tag --model model --offsets {unit}")), format!("POST /tag?offsets={unit}"));
        assert_eq!(server.ask(&route, "Content-Type: application/x-ndjson\r\n", &lines).body, tagged.stdout);
        assert_eq!(server.ask(&route, "", format!("{:#}", json!(records))).json(), json!(tagged.json_lines()));
        assert_eq!(server.ask(&route, "", format!("\u{feff}{}", records[0])).json(), tagged.json_lines()[0]);
        assert_eq!(server.ask(&route, PLAIN, text).json()["entities"], tagged.json_lines()[0]["entities"]);
    }
    assert_eq!(server.ask("POST /tag", "", "[]").json(), json!([]));

    let own = server.ask("POST /tag", PLAIN, text).json()["entities"].take();
    let fields = |entities: &Value, keys: [&str; 4]| -> Vec<_> {
        entities.as_array().unwrap().iter().map(|entity| keys.map(|key| entity[key].clone())).collect()
    };
    let groups = server.ask("POST /models/any/name", "", json!({"inputs": text}).to_string()).json();
    assert!(own.as_array().unwrap().len() > 2);
    assert_eq!(
        fields(&groups, ["start", "end", "entity_group", "word"]),
        fields(&own, ["start", "end", "label", "text"])
    );
    assert_eq!(server.ask("POST /", "", json!({"inputs": [text, ""]}).to_string()).json(), json!([groups, []]));
    let without = json!({"inputs": text, "parameters": {"ignore_labels": ["protein", "DNA", "cell"]}});
    assert_eq!(server.ask("POST /", "", without.to_string()).json(), json!([]));
}

#[test]
fn what_is_wrong_with_a_request_is_named() {
    let server = Server::start(&Scratch::with_model(), "--max-body 200000");
    server.ask("POST /tag", "", "IL-4 rose").refuses(400, "text/plain");
    server.ask("POST /tag", "", r#"{"text": "a""#).refuses(400, "body:1");
    server.ask("POST /tag", "", r#"{"txt": "a"}"#).refuses(400, "`text`");
    server.ask("POST /tag", "", r#"{"text": "a"} {"text": "b"}"#).refuses(400, "application/x-ndjson");
    server.ask("POST /tag", "", r#"{"passages": [{"offset": 60000, "text": "a"}]}"#).refuses(400, "`text`");
    server.ask("POST /tag", PLAIN, b"caf\xe9").refuses(400, "not UTF-8");
    server.ask("POST /tag?offsets=words", PLAIN, "a").refuses(400, "chars|bytes|utf16");
    server.ask("POST /", "", r#"{"inputs": 1}"#).refuses(400, "a text or a list of texts");
    server.ask("POST /", "", r#"{"inputs": "", "parameters": {"aggregation_strategy": "none"}}"#).refuses(400, "piece");
    server.ask("POST /", "", r#"{"inputs": "", "parameters": {"aggregation_strategy": "best"}}"#).refuses(400, "max");
    server.ask("POST /", "", r#"{"inputs": ["a"], "parameters": {"is_split_into_words": true}}"#).refuses(400, "/tag");
    server.ask("POST /tag?threshold=NaN", PLAIN, "a").refuses(400, "from 0 to 1");
    server.ask("POST /tag", "", r#"{"text": "a", "threshold": 80}"#).refuses(400, "from 0 to 1");
    server.ask("GET /tag", "", "").refuses(405, "POST");
    server.ask("POST /nothing", "", "a").refuses(404, "/openapi.json");

    assert_eq!(server.ask("POST /tag", PLAIN, " ".repeat(200_000)).status, 200);
    server.ask("POST /tag", PLAIN, " ".repeat(200_001)).refuses(413, "200000 bytes");
    server.ask("POST /tag", PLAIN, " ".repeat(20_000_000)).refuses(413, "200000 bytes");
    server.ask("POST /tag", "", json!(vec![json!({"text": ""}); 10_001]).to_string()).refuses(413, "10000 documents");
    let chunks = format!("1000\r\n{}\r\n", " ".repeat(4096)).repeat(50);
    let chunked =
        format!("POST /tag HTTP/1.1\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n");
    Answer::read(server.send(chunked)).refuses(413, "200000 bytes");
    server.wait_for_metric(r#"spanwise_requests_total{route="tag",status="413"} 4"#);
}

#[test]
fn a_token_guards_all_but_the_fixed_pages() {
    let scratch = Scratch::with_model();
    scratch.write("token", "s3cret\r\n");
    let server = Server::start(&scratch, "--token-file token");
    for route in ["POST /tag", "POST /", "POST /models/m", "GET /metrics", "GET /info"] {
        let body = if route.starts_with("GET") { "" } else { "a" };
        let ask = |header: &str| server.ask(route, &format!("{PLAIN}{header}"), body);
        for wrong in
            ["", "Authorization: Bearer s3cre\r\n", "Authorization: Bearer s3cretx\r\n", "Authorization: s3cret\r\n"]
        {
            ask(wrong).refuses(401, "Bearer");
        }
        assert_eq!(ask("authorization: bearer s3cret\r\n").status, 200);
    }
    for route in ["GET /", "HEAD /health", "GET /page.js", "GET /openapi.json"] {
        assert_eq!(server.ask(route, "", "").status, 200);
    }
    scratch.write("token", "\n");
    scratch.run("serve --token-file token").ends(2, &["token: a token is"]);
    scratch.run(&format!("serve --port {}", &server.address[10..])).ends(1, &["cannot listen on 127.0.0.1:"]);
}

#[test]
fn a_request_may_have_its_own_threshold() {
    let scratch = Scratch::with_model();
    let text = scratch.run("tag test.txt --model model").json_lines();
    let text = text[..10].iter().map(|answer| answer["text"].as_str().unwrap()).collect::<Vec<_>>().join(" ");
    let [low, middle, high] = [0.01, 0.6, 1.0].map(|threshold| {
        scratch.pipe(&text, &format!("tag --model model --threshold {threshold}")).json_lines()[0]["entities"].take()
    });
    assert!(low != high && middle != high);
    let server = Server::start(&scratch, "--threshold 0.6");
    assert_eq!(server.ask("POST /tag?threshold=0.01", PLAIN, &text).json()["entities"], low);
    let records = json!([{"text": text, "threshold": 1}, {"text": text}, {"text": text, "threshold": 0.01}]);
    assert_eq!(server.ask("POST /tag", "", records[0].to_string()).json()["entities"], high);
    for (route, otherwise) in [("POST /tag", &middle), ("POST /tag?threshold=1", &high)] {
        let answers = server.ask(route, "", records.to_string()).json();
        assert_eq!([0, 1, 2].map(|index| &answers[index]["entities"]), [&high, otherwise, &low]);
    }
    let groups = server.ask("POST /", "", json!({"inputs": text, "parameters": {"threshold": 1}}).to_string()).json();
    assert_eq!(groups.as_array().unwrap().len(), high.as_array().unwrap().len());

    let info = server.ask("GET /info", "", "").json();
    assert!(info["model"].as_str().unwrap().starts_with("model"));
    assert_eq!((&info["types"], &info["threshold"]), (&json!(["DNA", "cell", "protein"]), &json!(0.6)));
}

#[test]
#[cfg(feature = "transformers")]
fn each_aggregation_strategy_gives_the_results_of_transformers() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../fixtures/pipeline-outputs.json")).unwrap();
    for cases in cases.chunk_by(|a, b| a["model"] == b["model"]) {
        let model = cases[0]["model"].as_str().unwrap();
        let server = Server::with_model(&Scratch::new().and_fixture(model), model, "");
        for case in cases {
            let request = json!({"inputs": case["inputs"], "parameters": case["parameters"]});
            let found = server.ask("POST /", "", request.to_string()).json();
            let [found, expected] = [found, case["outputs"].clone()].map(serde_json::from_value::<Vec<Vec<Value>>>);
            let (mut found, mut expected) = (found.unwrap(), expected.unwrap());
            for (found, expected) in found.iter_mut().flatten().zip(expected.iter_mut().flatten()) {
                let scores = [&mut *found, expected].map(|group| group["score"].take().as_f64().unwrap());
                assert_eq!(found, expected, "{model} {}", case["parameters"]);
                assert!((scores[0] - scores[1]).abs() < 1e-4, "{model} {found}");
            }
            assert_eq!(found, expected, "{model} {}", case["parameters"]);
        }
    }
}

#[test]
fn small_requests_pass_a_large_one_and_a_full_queue_refuses() {
    let scratch = Scratch::with_model();
    let tagged = scratch.run("tag test.txt --model model").json_lines();
    let text = |answer: &Value| answer["text"].as_str().unwrap().to_owned();
    let server = Server::start(&scratch, "--max-queue 3");
    let abandoned = server.occupy();
    assert_eq!(server.ask("POST /tag", PLAIN, text(&tagged[0])).json(), tagged[0]);
    let medium = server.ask("POST /tag", PLAIN, text(&tagged[1]) + &" ".repeat(20_000));
    assert_eq!(medium.json()["entities"], tagged[1]["entities"]);

    let begin = |answer: &Value| server.begin("POST /tag", PLAIN, padded(&text(answer)));
    let impatient: Vec<TcpStream> = tagged[..3].iter().map(begin).collect();
    server.wait_for_metric("spanwise_waiting_requests 3");
    drop(impatient);
    server.wait_for_metric("spanwise_waiting_requests 0");
    let waiting: Vec<TcpStream> = tagged[..3].iter().map(begin).collect();
    server.wait_for_metric("spanwise_waiting_requests 3");
    let refused = server.ask("POST /tag", PLAIN, "one more");
    refused.refuses(429, "waiting");
    assert!(refused.head.contains("retry-after: 1"));

    drop(abandoned);
    for (stream, expected) in waiting.into_iter().zip(&tagged) {
        assert_eq!(Answer::read(stream).json()["entities"], expected["entities"]);
    }
    server.wait_for_metric(r#"spanwise_requests_total{route="tag",status="499"} 4"#);
    server.wait_for_metric("spanwise_tagging_seconds_count 5");
}

#[test]
fn a_client_that_has_finished_sending_gets_its_answer() {
    let server = Server::start(&Scratch::with_model(), "");
    let busy = server.occupy();
    let [quick, slow] = ["The p53 gene was silent.".to_owned(), padded("The p53 gene was silent.")].map(|text| {
        let stream = server.begin("POST /tag", PLAIN, text);
        stream.shutdown(Shutdown::Write).unwrap();
        stream
    });
    assert_eq!(slow.peek(&mut [0; 9]).unwrap(), 1, "the server tests the connection with the answer's first byte");
    drop(busy);
    for answer in [quick, slow].map(Answer::read) {
        assert!(answer.head.starts_with("http/1.1 200"));
        assert_eq!(answer.json()["entities"][0]["text"], "p53 gene");
    }
}

#[test]
fn slow_clients_lose_their_place() {
    let server = Server::start(&Scratch::with_model(), "--timeout 1 --max-connections 3");
    let slow_body = server.send("POST /tag HTTP/1.1\r\nContent-Length: 9\r\n\r\n{");
    let silent = ["", "POST /tag HT"].map(|start| server.send(start));
    assert_eq!(server.ask("GET /health", "", "").json(), json!({"status": "ok"}));
    Answer::read(slow_body).refuses(408, "within 1s");
    for mut stream in silent {
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
#[cfg(unix)]
fn sigterm_lets_accepted_requests_finish() {
    let mut server = Server::start(&Scratch::with_model(), "--timeout 600");
    let _idle = server.send("GET /health HTTP/1.1\r\n\r\n");
    let (busy, waiting) = (server.occupy(), server.begin("POST /tag", PLAIN, padded("The p53 gene was silent.")));
    server.wait_for_metric("spanwise_waiting_requests 1");
    assert!(Command::new("sh").args(["-c", &format!("kill {}", server.child.id())]).status().unwrap().success());
    let mut message = String::new();
    server.messages.read_line(&mut message).unwrap();
    assert!(message.starts_with("finishing") && TcpStream::connect(&server.address).is_err(), "{message}");
    drop(busy);
    assert_eq!(Answer::read(waiting).json()["entities"][0]["text"], "p53 gene");
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn a_records_other_fields_come_back_as_tag_gives_them() {
    let scratch = Scratch::with_model();
    let record = r#"{"paper": "A1", "text": "CD28 binds", "entities": null, "year": 2001, "types": ["review"]}"#;
    let answer = Server::start(&scratch, "").ask("POST /tag", "", record);
    assert!(answer.body.ends_with("\"paper\": \"A1\", \"year\": 2001, \"types\": [\"review\"]}\n"), "{}", answer.body);
    assert_eq!(answer.body, scratch.pipe(record, "tag --model model").succeeds().stdout);

    let mut labelled: Value = serde_json::from_str(&answer.body).unwrap();
    labelled["entities"][0]["concept"] = "940".into();
    labelled["relations"] = json!([{"label": "r", "arguments": [{"role": "a", "target": "gone"}]}]);
    let again = Server::start(&scratch, "").ask("POST /tag", "", labelled.to_string()).body;
    assert!(again.contains(r#""concept": "940""#) && !again.contains("gone"), "{again}");
}

#[test]
fn articles_and_terms_give_the_command_lines_answers_in_each_format() {
    let scratch = Scratch::with_model();
    scratch.write("terms.csv", "term,label,concept\ngout,Disease,MESH:D006073\nmice,Species,NCBITaxon:10090\n");
    let server = Server::start(&scratch, "--terms terms.csv --types Disease,Species");
    assert_eq!(server.ask("GET /info", "", "").json()["types"], json!(["Disease", "Species"]));
    let xml = "Content-Type: application/xml\r\n";
    for (header, file) in [
        (xml, include_str!("../samples/pubmed.xml")),
        (xml, include_str!("../samples/paper.nxml")),
        ("Content-Type: application/nbib\r\n", include_str!("../samples/pubmed.nbib")),
    ] {
        let tag = |flags: &str| scratch.pipe(file, &format!("tag --model model --terms terms.csv {flags}"));
        assert_eq!(server.ask("POST /tag", header, file).json(), json!(tag("--types Disease,Species").json_lines()));
        for format in ["csv", "pubtator"] {
            let answer = server.ask(&format!("POST /tag?types=Disease&format={format}"), header, file).body;
            assert_eq!(
                answer.trim_start_matches('\u{feff}'),
                tag(&format!("--types Disease --format {format}")).stdout
            );
            assert!(answer.contains("MESH:D006073") && !answer.contains("10090"), "{answer}");
        }
    }
    server.ask("POST /tag?types=protein", PLAIN, "gout").refuses(400, "the types are Disease, Species");
    server.ask("POST /tag?terms=terms.csv", PLAIN, "gout").refuses(400, "the query takes");
    server.ask("POST /tag", xml, "terms.csv").refuses(400, "there is no XML element");
}

/// Every command of the tutorial runs as it is written, but on a free port, and the test itself stands in for curl.
#[test]
#[cfg(feature = "embedded")]
fn the_tutorial_leads_from_a_corpus_to_a_served_model() {
    let scratch = Scratch::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/tutorial")).unwrap().flatten() {
        scratch.write(entry.file_name().to_str().unwrap(), std::fs::read(entry.path()).unwrap());
    }
    let blocks = include_str!("../../docs/tutorial.md").split("```sh\n").skip(1);
    let (mut server, mut found) = (None, Value::Null);
    for line in blocks.flat_map(|block| block.split("```").next().unwrap().lines()) {
        if let Some(model) = line.strip_prefix("spanwise serve --model ") {
            server = Some(Server::with_model(&scratch, model.strip_suffix(" --port 8080").unwrap(), ""));
        } else if let Some(body) = line.strip_prefix("curl localhost:8080/tag --json ") {
            let headers = "Content-Type: application/json\r\n";
            found = server.as_ref().unwrap().ask("POST /tag", headers, body.trim_matches('\'')).json();
        } else {
            let mut parts = line.strip_prefix("spanwise ").unwrap().split_terminator('"');
            let output = scratch.command(parts.next().unwrap()).args(parts).output().unwrap();
            crate::harness::Ran::new(line, output).succeeds();
        }
    }
    let mentions: Vec<_> =
        found["entities"].as_array().unwrap().iter().map(|one| [&one["text"], &one["label"]]).collect();
    assert_eq!(mentions, [["Warfarin", "Drug"], ["5 mg", "Dose"], ["nosebleeds", "Effect"]]);
    assert!(scratch.f1("test.jsonl --model my-model.safetensors") > 0.85);
}
