// What a user or a wiki wrote only ever becomes a text node.
const $ = (id) => document.getElementById(id);
const SHOWN_STORIES = 50;
const DEGRADED = {
  wiki_unavailable: "A wiki did not answer in time.",
  truncated: "The model read only the start of the text.",
};

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const running = {};

// A form's new request ends its last one, so that a late answer never replaces a newer one.
async function submit(form, path, body, show) {
  running[form]?.abort();
  const { signal } = (running[form] = new AbortController());
  $(`${form}-problem`).textContent = "";
  try {
    const headers = $("token").value ? { Authorization: `Bearer ${$("token").value.trim()}` } : {};
    const reply = await fetch(path, { method: "POST", body, headers, signal });
    if (reply.status === 401) {
      $("access").hidden = false;
      $("token").focus();
      throw new Error("Enter this server's token above.");
    }
    if (!reply.ok) throw new Error((await reply.json()).detail);
    await show(reply);
  } catch (error) {
    if (!signal.aborted) $(`${form}-problem`).textContent = error.message;
  }
}

function passage({ text, title, url }) {
  const source = element("a", title);
  if (/^https?:\/\//i.test(url)) source.href = url;
  return element("blockquote", text, element("cite", source));
}

$("one").onsubmit = (event) => {
  event.preventDefault();
  $("result").hidden = true;
  const comment = { id: "page", text: $("text").value, context: $("headline").value };
  submit("one", "v1/label", JSON.stringify(comment), async (reply) => {
    const label = await reply.json();
    $("verdict").textContent = label.ironic ? "Ironic" : "Not ironic";
    $("verdict").className = label.ironic ? "ironic" : "literal";
    $("chance").textContent =
      `probability ${label.probability.toFixed(2)}, ironic from ${label.threshold.toFixed(2)}`;
    Object.assign($("gauge"), { value: label.probability, high: label.threshold, optimum: 0 });
    $("echo").textContent = comment.text;
    $("degraded").textContent = label.degraded.map((kind) => DEGRADED[kind]).join(" ");
    $("entities").replaceChildren(...label.entities.map((title) => element("li", title)));
    $("evidence").replaceChildren(...label.evidence.map(passage));
    $("model").textContent = `Model ${label.model}`;
    $("result").hidden = false;
  });
};

async function* parts(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

function showStories(stories) {
  const ranked = [...stories.values()].sort((a, b) => b.ironic - a.ironic || a.comments - b.comments);
  const rows = ranked.slice(0, SHOWN_STORIES).map(({ id, title, ironic, comments }) => {
    const name = title || (id === null ? "No story" : `Story ${id}`);
    const cells = [name.slice(0, 200), ironic, comments, `${Math.round((100 * ironic) / comments)}%`];
    return element("tr", ...cells.map((cell) => element("td", cell)));
  });
  $("stories").replaceChildren(...rows);
  $("ranking").hidden = !rows.length;
}

function offer(link, lines) {
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(new Blob(lines.map((line) => `${line}\n`)));
  link.hidden = !lines.length;
}

function labelFile() {
  if (!$("many").elements.comments.files.length) return;
  const labels = [], rejects = [], stories = new Map();
  $("labels").hidden = $("rejects").hidden = $("ranking").hidden = true;
  $("progress").textContent = "";
  submit("many", "upload", new FormData($("many")), async (reply) => {
    const counts = () => `${labels.length} labelled, ${rejects.length} rejected`;
    for await (const part of parts(reply)) {
      if (part.detail) throw new Error(part.detail);
      if (part.done) {
        const first = rejects.length && JSON.parse(rejects[0]);
        const why = first ? ` ${first.source.file}, line ${first.source.line}: ${first.detail}` : "";
        $("progress").textContent = `${counts()}.${why}`;
        offer($("labels"), labels);
        offer($("rejects"), rejects);
        return showStories(stories);
      }
      labels.push(...part.labels);
      rejects.push(...part.rejects);
      for (const story of part.stories) {
        const key = story.id === null ? `title ${story.title}` : `id ${story.id}`;
        const known = stories.get(key) ?? stories.set(key, { ...story, comments: 0, ironic: 0 }).get(key);
        known.comments += story.comments;
        known.ironic += story.ironic;
      }
      $("progress").textContent = `${counts()} so far…`;
    }
    throw new Error("The server stopped before the end of the file.");
  });
}

$("many").onchange = $("token").onchange = labelFile;
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  if (!event.dataTransfer.files.length || event.target.name === "news") return;
  event.preventDefault();
  const first = new DataTransfer();
  first.items.add(event.dataTransfer.files[0]);
  $("many").elements.comments.files = first.files;
  if (event.dataTransfer.files.length === 1) labelFile();
  else $("many-problem").textContent = "Drop one file of comments. Its stories go into their own field.";
};
