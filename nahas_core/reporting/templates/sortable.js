for (const header of document.querySelectorAll(".sortable th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  button.onclick = () => {
    const body = header.closest("table").tBodies[0];
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    const getText = (row) => row.cells[header.cellIndex].textContent;
    const getNumber = (row) => parseFloat(getText(row).replaceAll(",", "")) || 0;
    const compareRows = (left, right) => header.classList.contains("text")
      ? getText(left).localeCompare(getText(right)) : getNumber(left) - getNumber(right);
    body.append(...[...body.rows].sort((left, right) => sign * compareRows(left, right)));
    for (const cell of header.parentNode.cells) cell.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
  };
}
