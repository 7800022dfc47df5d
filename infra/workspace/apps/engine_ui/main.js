import { say, stop } from "./bridge.js";

const element = (id) => document.getElementById(id);

function add(className, textContent) {
  return element("messages").appendChild(Object.assign(document.createElement("p"), { className, textContent }));
}

function busy(yes) {
  element("stop").hidden = !yes;
  element("send").disabled = yes;
}

element("stop").onclick = () => stop();
document.querySelector("form").onsubmit = async (event) => {
  event.preventDefault();
  const text = add("said", element("text").value).textContent;
  const reply = add("reply", "");
  element("text").value = "";
  busy(true);
  try {
    for await (const part of say(text)) reply.textContent += part.text ?? "";
  } catch (error) {
    add("problem", error.message);
  }
  busy(false);
};
