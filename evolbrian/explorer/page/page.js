// What the browser must do by itself: mark the cards, take shortcuts, and find its way back.
history.replaceState(null, "", `?tab=${document.currentScript.dataset.tab}`)

const explorer = {
  mistake: null,

  mark(card, state) {
    card.dataset.state = state
    card.ariaBusy = state != "ready"
  },

  show({states, revision, mistake}) {
    for (const name in states) this.mark(document.getElementById(name), states[name])
    document.body.dataset.revision = revision
    if (mistake && mistake != this.mistake) {
      document.querySelector("input[value=equations]").checked = true
      setTimeout(() => view("mistake").el.scrollIntoView({block: "nearest"}), 200)
    }
    this.mistake = mistake
  },

  // The server keeps this tab's state under the name in its address.
  async reconnect() {
    document.getElementById("offline").hidden = false
    document.body.classList.add("offline")
    const reply = await fetch("metadata", {cache: "no-store"}).catch(() => null)
    if (reply?.ok) location.reload()
    else setTimeout(() => this.reconnect(), 500)
  },
}

const view = (name) => Bokeh.index.query_one((view) => view.model.name == name)

document.addEventListener("keydown", (event) => {
  if (!event.ctrlKey && !event.metaKey) return
  const [target] = event.composedPath(), key = event.key.toLowerCase()
  if (key == "enter" && target.matches("textarea")) {
    target.blur()
    target.focus()
  } else if ((key == "z" || key == "y") && !target.matches("textarea, input[type=text]")) {
    view(key == "y" || event.shiftKey ? "redo" : "undo").click()
    event.preventDefault()
  }
})

// Opening a model takes a moment, in which the panels still belong to the one before.
document.addEventListener("input", (event) => {
  if (!event.composedPath()[0].matches("select, [type=file]")) return
  for (const card of document.querySelectorAll(".card")) explorer.mark(card, "stale")
})

document.addEventListener("click", (event) => {
  if (!event.target.matches("#download summary")) document.getElementById("download").open = false
})
