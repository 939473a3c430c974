// What an admin key may do. The key stays in this tab, and is sent only in a header of its own.
const KEY = "creditfleet-key";

function tell(text) {
  const said = document.getElementById("said");
  said.textContent = text;
  said.hidden = !text;
}

function signIn(key) {
  key ? sessionStorage.setItem(KEY, key) : sessionStorage.removeItem(KEY);
  document.body.classList.toggle("is-admin", Boolean(key));
}

async function act(action, asked = {}, body = null) {
  // The page's own address may hold a password, which fetch refuses.
  const address = new URL(`act/${action}?${new URLSearchParams(asked)}`, location.origin + location.pathname);
  const reply = await fetch(address, { method: "POST", headers: { [KEY]: sessionStorage.getItem(KEY) }, body });
  if (reply.ok) return reply;
  if (reply.status === 403) signIn(null);
  if (reply.status === 413) throw new Error("The file is over 32 MB. Send it with `creditfleet submit`.");
  throw new Error((await reply.json().catch(() => null))?.message ?? `The coordinator answered ${reply.status}.`);
}

// Shows what went wrong, and keeps the button from being pressed twice meanwhile.
async function attempt(button, work) {
  button.disabled = true;
  tell("");
  await work().catch((error) => tell(error.message));
  button.disabled = false;
}

async function save(job, ending, ranks) {
  const file = `${job || "tasks"}${ranks ? "-ranks" : ""}.${ending}`;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await act("download", { job, file, ranks })).blob());
  link.download = file;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

document.addEventListener("click", ({ target }) => {
  const { act: action, ask, save: ending, ranks } = target.dataset;
  const job = target.closest("[data-job]")?.dataset.job ?? "";
  if (ending) attempt(target, () => save(job, ending, Boolean(ranks)));
  if (action && (!ask || confirm(ask))) attempt(target, async () => tell((await (await act(action, { job })).json()).message));
});

document.getElementById("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = document.getElementById("key");
  sessionStorage.setItem(KEY, key.value.trim());
  key.value = "";
  attempt(event.submitter, () => act("check").then(() => signIn(sessionStorage.getItem(KEY))));
});
document.getElementById("sign-out").addEventListener("click", () => signIn(null));
signIn(sessionStorage.getItem(KEY));
