const [text, key, token, message, found] = ["text", "key", "token", "message", "found"].map((id) => document.getElementById(id));
let latest = 0;

async function tagged() {
  const headers = { "Content-Type": "text/plain", Authorization: `Bearer ${token.value}` };
  const response = await fetch("tag?format=html", { method: "POST", headers, body: text.value });
  if (response.status === 401) {
    key.hidden = false;
    throw new Error("This server needs its token.");
  }
  if (!response.ok) throw new Error((await response.json()).error);
  // The server has escaped the text, and a parsed document runs nothing.
  return new DOMParser().parseFromString(await response.text(), "text/html").querySelector("section");
}

document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const own = ++latest;
  const outcome = await tagged().catch((error) => error);
  if (own !== latest) return;
  if (outcome instanceof Error) {
    message.textContent = outcome.message;
    found.replaceChildren();
  } else {
    message.textContent = outcome.querySelector("mark") ? "" : "No entities were found.";
    found.replaceChildren(outcome);
  }
});
