// Saving a figure as one image, with its title and the reader's choices.
const FILE_WIDTH = 1000, MIN_FILE_WIDTH = 420, FILE_MARGIN = 16, PNG_SCALE = 2;

function composeImage(title, subtitle, drawing) {
  const width = Math.ceil(Math.max(drawing.width, MIN_FILE_WIDTH));
  let top = FILE_MARGIN;
  const groups = [drawTextStrip(title, width, true), drawTextStrip(subtitle, width), ...drawing.strips]
    .map(({ height, nodes }) => translateNodes(FILE_MARGIN, (top += height) - height, nodes));
  return createRootSvg(width + 2 * FILE_MARGIN, Math.ceil(top + FILE_MARGIN),
    createSvg("rect", { width: "100%", height: "100%", fill: "white" }), groups);
}

async function encodeImage(svg, format) {
  const text = new XMLSerializer().serializeToString(svg);
  const image = new Image();
  image.src = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
  if (format === "svg") return image.src;
  await image.decode();
  const canvas = createHtml("canvas", { width: PNG_SCALE * image.width, height: PNG_SCALE * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return URL.createObjectURL(await new Promise((resolve) => canvas.toBlob(resolve)));
}

async function saveFigure(figure, drawing, format) {
  const title = figure.querySelector("h3").firstChild.textContent.trim();
  const choices = [...figure.querySelectorAll("select")]
    .filter((select) => !select.value.startsWith("("))
    .map((select) => `${select.ariaLabel}: ${select.value}.`);
  const subtitle = [...choices, figure.querySelector("figcaption").textContent, document.body.dataset.notice];
  const url = await encodeImage(composeImage(title, subtitle.join(" "), drawing), format);
  const name = `${title.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-") ?? "figure"}.${format}`;
  if (window.top === window.self) return createHtml("a", { href: url, download: name }).click();
  // A sandboxed frame, such as MLflow's artifact viewer, cannot start a download.
  const closeButton = createHtml("button", { type: "button" }, "Close");
  const dialog = document.body.appendChild(createHtml("dialog", {},
    createHtml("p", {}, "Right-click the image to save it. ", closeButton),
    createHtml("img", { src: url, alt: title })));
  dialog.onclose = closeButton.onclick = () => dialog.remove();
  dialog.showModal();
}
